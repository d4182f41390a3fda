package kustomize

import (
	"context"
	"io/fs"
	"strings"
	"testing"
)

func TestACancelledBuildDoesNotWaitForASlowOne(t *testing.T) {
	files := map[string]string{
		"kustomization.yaml": "resources: [a.yaml]",
		"a.yaml":             "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
	}
	read := func(name string) ([]byte, error) {
		if text, ok := files[name]; ok {
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	buildLock <- struct{}{}
	objects, faults := Build(ctx, "kustomization.yaml", read)
	<-buildLock
	if objects != nil || len(faults) != 1 || !strings.Contains(faults[0].Cause, "canceled") {
		t.Errorf("the cancelled build gave %v and %v", objects, faults)
	}
	if objects, faults := Build(t.Context(), "kustomization.yaml", read); len(objects) != 1 || faults != nil {
		t.Errorf("the next build gave %v and %v", objects, faults)
	}
}
