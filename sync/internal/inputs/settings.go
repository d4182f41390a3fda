package inputs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/sync/api"
)

// defaultTimeout is for a HelmChart that states none.
const defaultTimeout = 5 * time.Minute

const (
	defaultHistory = 10
	maxReleaseName = 53
)

// Settings are how a HelmChart and its configs say to go about a release.
type Settings struct {
	Timeout    time.Duration
	MaxHistory int
	Method     object.Method
	// ServerSide says that server-side apply is asked for by name.
	ServerSide bool
	// Abort and RollBack are the policies on failure.
	Abort, RollBack bool
	// ReadyWithin is how long a new revision's objects have to become ready, or 0 for no limit.
	ReadyWithin time.Duration
	// User is whom to impersonate, if anyone.
	User    string
	Patches []string
}

// Defaults stand in for the annotations that a HelmChart lacks.
type Defaults struct {
	ReadyWithin time.Duration
	RollBack    bool
}

// Fill returns a HelmChart's settings with the defaults in place.
func (d Defaults) Fill(s Settings, h *api.HelmChart) Settings {
	if _, stated := h.Annotations[api.ReadyWithinAnnotation]; !stated {
		s.ReadyWithin = d.ReadyWithin
	}
	if _, stated := h.Annotations[api.RollbackAnnotation]; !stated {
		s.RollBack = d.RollBack
	}
	return s
}

// Trusted lists the only namespaces whose HelmCharts may do without a service
// account. A nil list trusts every namespace.
type Trusted []string

// Has reports whether the namespace is trusted.
func (t Trusted) Has(namespace string) bool { return t == nil || slices.Contains(t, namespace) }

// Settings returns the first mistake in the spec as its error, and a default in place of each wrong setting.
func (s Spec) Settings(trusted Trusted) (Settings, error) {
	h := s.Chart
	timeout, timeoutErr := timeoutOf(h)
	history, historyErr := maxHistoryOf(h)
	readyWithin, readyErr := readyWithinOf(h)
	user, userErr := userOf(h, trusted)
	policy := s.policy()
	settings := Settings{
		Timeout:     timeout,
		MaxHistory:  history,
		Method:      methodOf(policy),
		ServerSide:  policy.ServerSide == "true",
		Abort:       policy.FailurePolicy == "abort",
		RollBack:    h.Annotations[api.RollbackAnnotation] == "true",
		User:        user,
		ReadyWithin: readyWithin,
		Patches:     s.patches(),
	}
	return settings, cmp.Or(checkChart(h), timeoutErr, historyErr, readyErr, userErr, checkConfigs(s.Configs))
}

func checkChart(h *api.HelmChart) error {
	version, namespace := h.Spec.HelmVersion, h.Spec.TargetNamespace
	switch {
	case Unreadable(h) != nil:
		return Unreadable(h)
	case version != "" && version != "v3":
		return fmt.Errorf("helmVersion %s is not supported, so nothing is installed; %s", version, release.MigrateFromHelm2)
	case len(h.Name) > maxReleaseName:
		return fmt.Errorf("a release's name can have %d characters, and this has %d; shorten metadata.name", maxReleaseName, len(h.Name))
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return fmt.Errorf("targetNamespace %q can't be a namespace's name; use lower-case letters, digits and hyphens", namespace)
	}
	return nil
}

func checkConfigs(configs []*api.HelmChartConfig) error {
	for _, c := range configs {
		if why := c.Annotations[unreadableAnnotation]; why != "" {
			return fmt.Errorf("the spec of HelmChartConfig %s can't be read: %s", c.Name, why)
		}
	}
	return nil
}

func timeoutOf(h *api.HelmChart) (time.Duration, error) {
	timeout, err := time.ParseDuration(cmp.Or(h.Spec.Timeout, "0"))
	if err != nil || timeout < 0 {
		return defaultTimeout, fmt.Errorf("timeout %q is not a duration; write it as 90s or 10m", h.Spec.Timeout)
	}
	return cmp.Or(timeout, defaultTimeout), nil
}

func maxHistoryOf(h *api.HelmChart) (int, error) {
	text, stated := h.Annotations[api.HistoryAnnotation]
	if !stated {
		return defaultHistory, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return defaultHistory, fmt.Errorf("%s is %q; it must be a number from 1 up", api.HistoryAnnotation, text)
	}
	return n, nil
}

func readyWithinOf(h *api.HelmChart) (time.Duration, error) {
	text, stated := h.Annotations[api.ReadyWithinAnnotation]
	if !stated {
		return 0, nil
	}
	within, err := time.ParseDuration(text)
	if err != nil || within < 0 {
		return 0, fmt.Errorf("%s is %q; write it as 90s or 10m, or as 0s for no limit", api.ReadyWithinAnnotation, text)
	}
	return within, nil
}

func userOf(h *api.HelmChart, trusted Trusted) (string, error) {
	account := h.Annotations[api.ServiceAccountAnnotation]
	switch {
	case len(validation.IsDNS1123Subdomain(account)) == 0:
		return "system:serviceaccount:" + h.Namespace + ":" + account, nil
	case account == "" && trusted.Has(h.Namespace):
		return "", nil
	}
	return "", fmt.Errorf("a HelmChart here must name a service account of namespace %s in the annotation %s",
		h.Namespace, api.ServiceAccountAnnotation)
}

// policy returns the HelmChart's overridable fields, with the configs' failure policy and apply method.
func (s Spec) policy() api.Overridable {
	policy := s.Chart.Spec.Overridable
	for _, c := range s.Configs {
		// k3s's CRD fills in reinstall, which must not cancel the HelmChart's own policy.
		if c.Spec.FailurePolicy != "reinstall" {
			policy.FailurePolicy = cmp.Or(c.Spec.FailurePolicy, policy.FailurePolicy)
		}
		policy.ServerSide = cmp.Or(c.Spec.ServerSide, policy.ServerSide)
		policy.ForceConflicts = cmp.Or(c.Spec.ForceConflicts, policy.ForceConflicts)
	}
	return policy
}

func methodOf(policy api.Overridable) object.Method {
	force := policy.ServerSide != "true"
	if policy.ForceConflicts != nil {
		force = *policy.ForceConflicts
	}
	switch {
	case policy.ServerSide == "false":
		return object.ClientSide
	case !force:
		return object.NoForce
	}
	return object.Force
}

func (s Spec) patches() []string {
	patches := []string{s.Chart.Annotations[api.PatchesAnnotation]}
	for _, c := range s.Configs {
		patches = append(patches, c.Annotations[api.PatchesAnnotation])
	}
	return slices.DeleteFunc(patches, func(text string) bool { return text == "" })
}
