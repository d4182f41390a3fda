package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// hookInError finds the hook in a failure. The release's record won't do, as a
// hook's name may be generated.
var hookInError = regexp.MustCompile(`hook: .*?\b(Job|Pod) ([a-z0-9-]+)/([a-z0-9.-]+): `)

// failedHook returns the hook that a problem is about, and the problem without the advice at its end.
func failedHook(problem string) (hook object.Ref, failure string, found bool) {
	m := hookInError.FindStringSubmatch(problem)
	failure, _, _ = strings.Cut(problem, "; ")
	if m == nil || strings.Contains(failure, unreachable) {
		return hook, failure, false
	}
	hook = object.Ref{Kind: m[1], Namespace: m[2], Name: m[3]}
	if hook.Kind == kube.Jobs.Kind {
		hook.Group = kube.Jobs.Group
	}
	return hook, failure, true
}

// explainHooks explains the hook that failed, or the one that is holding up an
// unfinished revision. underWay says that somebody is still at work on that.
func (e *checker) explainHooks(ctx context.Context, o owner, newest release.Revision, underWay bool) ([]Finding, error) {
	fix := fmt.Sprintf("correct what the hook needs in %s, then run %s; to do without hooks, annotate the HelmChart %s=true", o.place,
		command("retry", o.Name), api.SkipHooksAnnotation)
	for _, problem := range o.Problems {
		ref, failure, found := failedHook(problem)
		if !found {
			continue
		}
		c, exists, err := e.causeUnder(ctx, o, ref)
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
	hooks, err := e.storeOf(o).RunningHooks(ctx, newest.Number)
	for _, hook := range hooks {
		c, _, err := e.causeUnder(ctx, o, hook)
		if c.what == "" && err == nil && underWay {
			c, err = e.stillRunning(ctx, o, hook)
		}
		if c.what != "" || err != nil {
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

// stillRunning shows what a hook with no fault is doing, if a container of it runs.
func (e *checker) stillRunning(ctx context.Context, o owner, hook object.Ref) (cause, error) {
	pods, err := e.podsOfRunner(ctx, hook)
	for _, p := range pods {
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if c.State.Running == nil {
				continue
			}
			age := max(e.client.Now().Sub(c.State.Running.StartedAt.Time), 0).Round(time.Second)
			return cause{
				what: fmt.Sprintf("container %s of pod %s has been running for %s", c.Name, p.Name, age),
				log:  e.logTail(ctx, o, p, c.Name, false, ""),
				fix: "follow it with " + kubectl(p.Namespace, "logs", p.Name) + " --follow --container " + c.Name +
					"; it has until the HelmChart's timeout; if Keelson was stopped halfway, run keelson sync",
			}, nil
		}
	}
	return cause{}, err
}
