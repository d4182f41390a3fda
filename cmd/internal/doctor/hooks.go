package doctor

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// hookInError finds the hook in a failure. The release's record won't do, as a
// hook's name may be generated.
var hookInError = regexp.MustCompile(`hook: .*?\b(Job|Pod) ([a-z0-9-]+)/([a-z0-9.-]+): `)

// explainHooks explains the hook that failed, or the one that is holding up
// an operation still under way.
func (e *checker) explainHooks(ctx context.Context, o owner, newest release.Revision) ([]Finding, error) {
	fix := fmt.Sprintf("correct what the hook needs in %s, then run %s; to do without hooks, annotate the HelmChart %s=true", o.place,
		command("retry", o.Name), api.SkipHooksAnnotation)
	for _, problem := range o.Problems {
		m := hookInError.FindStringSubmatch(problem)
		if m == nil {
			continue
		}
		ref := object.Ref{Kind: m[1], Namespace: m[2], Name: m[3]}
		if ref.Kind == kube.Jobs.Kind {
			ref.Group = kube.Jobs.Group
		}
		c, exists, err := e.causeUnder(ctx, o, ref)
		failure, _, _ := strings.Cut(problem, "; ") // What follows is advice, which the fix replaces.
		f := Finding{Severity: Problem, Subject: o.subject, Message: failure, Fix: fix}
		if !exists && err == nil {
			f.Details = []string{"the hook doesn't exist, so it has no log; " +
				"to keep a hook that fails, take hook-failed out of its helm.sh/hook-delete-policy"}
		}
		return []Finding{c.explain(f)}, err
	}
	if !newest.Unfinished() {
		return nil, nil
	}
	hooks, err := e.storeOf(o).HookObjects(ctx, newest.Number)
	for _, hook := range hooks {
		if hook.Name == "" || !hook.Is(kube.Jobs) && !hook.Is(kube.Pods) {
			continue
		}
		if c, _, err := e.causeUnder(ctx, o, hook.Ref); c.what != "" || err != nil {
			return []Finding{c.explain(Finding{
				Severity: Problem,
				Subject:  o.subject,
				Message:  "it waits for its hook " + hook.String(),
				Fix:      fix,
			})}, err
		}
	}
	return nil, err
}
