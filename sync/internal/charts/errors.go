package charts

import (
	"fmt"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/dryrun"
)

// These name, for messages, the work that is no decision of package release.
const (
	downloadAction  release.Action = "download"
	uninstallAction                = dryrun.Uninstall
)

func conflictError(target release.Target, rival kube.Key) error {
	return fmt.Errorf("release %s is wanted by HelmChart %s too, which has it; rename or remove one of the two", target.Key(), rival)
}

// moveError is a changed targetNamespace that has no approval.
type moveError struct {
	// id is what keelson approve takes, and step what its yes is bound to.
	id, step string
	from, to release.Target
}

func (e *moveError) Error() string {
	return fmt.Sprintf("moving it to namespace %s means uninstalling it from %s, and its volumes don't move; "+
		"set targetNamespace back to keep it", e.to.Namespace, e.from.Namespace)
}

// operationError names the operation that failed. A diff shows only the cause, as nothing has failed yet.
type operationError struct {
	action release.Action
	err    error
}

func (e *operationError) Unwrap() error { return e.err }

func (e *operationError) Error() string {
	text := fmt.Sprintf("%s failed: %v", e.action, e.err)
	if e.action != uninstallAction {
		return text
	}
	if !strings.Contains(text, "-delete hook: ") || kube.IsTransient(e.err) {
		return fmt.Sprintf("%s; to keep the release instead, annotate the HelmChart %s=true", text, api.KeepReleaseAnnotation)
	}
	return fmt.Sprintf("%s; to do without its hooks, annotate the HelmChart %s=true, or to keep the release, %s=true",
		text, api.SkipHooksAnnotation, api.KeepReleaseAnnotation)
}
