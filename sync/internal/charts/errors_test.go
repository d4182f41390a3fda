package charts

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
)

func TestOnlyAHooksFailureGetsAdviceAboutHooks(t *testing.T) {
	outage := &kube.UnreachableError{Err: errors.New("refused")}
	for situation, row := range map[string]struct {
		err  error
		want bool
	}{
		"a hook fails":                  {errors.New("Job helm-delete-web: pre-delete hook: Job n/backup: it failed"), true},
		"the API server is unreachable": {outage, false},
		"it becomes so during a hook":   {fmt.Errorf("pre-delete hook: Job n/backup: %w", outage), false},
		"the Job has no image":          {errors.New("the pod of Job helm-delete-web can't start: ErrImagePull"), false},
	} {
		text := (&operationError{action: uninstallAction, err: row.err}).Error()
		if strings.Contains(text, api.SkipHooksAnnotation) != row.want || !strings.Contains(text, api.KeepReleaseAnnotation) {
			t.Errorf("%s: got %q", situation, text)
		}
	}
}
