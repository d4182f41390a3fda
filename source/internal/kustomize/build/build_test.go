package build

import (
	"context"
	"errors"
	"testing"
)

func TestACancelledBuildDoesNotWaitForASlowOne(t *testing.T) {
	job := Job{Folder: ".", Files: map[string][]byte{
		"kustomization.yaml": []byte("resources: [a.yaml]"),
		"a.yaml":             []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"),
	}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	lock <- struct{}{}
	result, err := Await(ctx, job)
	<-lock
	if result != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled build gave %v and %v", result, err)
	}
	if result, err := Await(t.Context(), job); err != nil || len(result.Objects) != 1 {
		t.Errorf("the next build gave %v and %v", result, err)
	}
}
