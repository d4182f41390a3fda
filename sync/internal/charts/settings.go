package charts

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

const (
	defaultTimeout = 5 * time.Minute
	defaultHistory = 10
	maxReleaseName = 53
)

// settings are how a HelmChart and its configs say to go about a release.
type settings struct {
	timeout         time.Duration
	history         int
	method          object.Method
	abort, rollBack bool
	// user is whom to impersonate, if anyone.
	user    string
	patches []string
}

func settingsOf(h *api.HelmChart, configs []*api.HelmChartConfig, trusted []string) (settings, error) {
	s := settings{timeout: defaultTimeout, history: defaultHistory, rollBack: h.Annotations[api.RollbackAnnotation] == "true"}
	var problems []error
	if why := h.Annotations[unreadableAnnotation]; why != "" {
		problems = append(problems, fmt.Errorf("its spec can't be read: %s", why))
	}
	if version := h.Spec.HelmVersion; version != "" && version != "v3" {
		problems = append(problems, fmt.Errorf("helmVersion %s is not supported, so nothing is installed; %s", version, release.MigrateFromHelm2))
	}
	if len(h.Name) > maxReleaseName {
		problems = append(problems, fmt.Errorf("a release's name can have %d characters, and this has %d; shorten metadata.name", maxReleaseName, len(h.Name)))
	}
	if target := h.Spec.TargetNamespace; target != "" && len(validation.IsDNS1123Label(target)) > 0 {
		problems = append(problems, fmt.Errorf("targetNamespace %q can't be a namespace's name; use lower-case letters, digits and hyphens", target))
	}
	if text := h.Spec.Timeout; text != "" {
		if timeout, err := time.ParseDuration(text); err != nil || timeout < 0 {
			problems = append(problems, fmt.Errorf("timeout %q is not a duration; write it as 90s or 10m", text))
		} else if timeout > 0 {
			s.timeout = timeout
		}
	}
	if text, ok := h.Annotations[api.HistoryAnnotation]; ok {
		if n, err := strconv.Atoi(text); err != nil || n < 1 {
			problems = append(problems, fmt.Errorf("%s is %q; it must be a number from 1 up", api.HistoryAnnotation, text))
		} else {
			s.history = n
		}
	}
	if account := h.Annotations[api.ServiceAccountAnnotation]; len(validation.IsDNS1123Subdomain(account)) == 0 {
		s.user = "system:serviceaccount:" + h.Namespace + ":" + account
	} else if account != "" || trusted != nil && !slices.Contains(trusted, h.Namespace) {
		problems = append(problems, fmt.Errorf("a HelmChart here must name a service account of namespace %s in the annotation %s", h.Namespace, api.ServiceAccountAnnotation))
	}

	spec := h.Spec.Overridable
	s.patches = append(s.patches, h.Annotations[api.PatchesAnnotation])
	for _, c := range configs {
		if why := c.Annotations[unreadableAnnotation]; why != "" {
			problems = append(problems, fmt.Errorf("the spec of HelmChartConfig %s can't be read: %s", c.Name, why))
		}
		// k3s's CRD fills in reinstall, which must not cancel the chart's own policy.
		if c.Spec.FailurePolicy != "reinstall" {
			spec.FailurePolicy = cmp.Or(c.Spec.FailurePolicy, spec.FailurePolicy)
		}
		spec.ServerSide, spec.ForceConflicts = cmp.Or(c.Spec.ServerSide, spec.ServerSide), cmp.Or(c.Spec.ForceConflicts, spec.ForceConflicts)
		s.patches = append(s.patches, c.Annotations[api.PatchesAnnotation])
	}
	s.patches = without(s.patches, "")
	s.abort = spec.FailurePolicy == "abort"
	switch {
	case spec.ServerSide == "false":
		s.method = object.ClientSide
	case spec.ForceConflicts != nil && !*spec.ForceConflicts, spec.ForceConflicts == nil && spec.ServerSide == "true":
		s.method = object.NoForce
	}
	return s, cmp.Or(problems...)
}

// readSettings also settles whom the release is written as. A HelmChart that is
// invalid and names no account keeps the one that it had.
func (p *pass) readSettings() (invalid error) {
	if p.settings, invalid = settingsOf(p.chart, p.configs, p.Trusted); invalid == nil || p.settings.user != "" {
		p.status.User = p.settings.user
	}
	return invalid
}

// account is the name of the service account that the release is written as, if any.
func (p *pass) account() string {
	return p.status.User[strings.LastIndex(p.status.User, ":")+1:]
}

// unconfinedIn reports whether Keelson would act with its own rights on what a
// namespace that is not trusted holds. Its users can write Helm's records there.
func (p *pass) unconfinedIn(namespace string) bool {
	return p.status.User == "" && p.Trusted != nil && !slices.Contains(p.Trusted, namespace)
}
