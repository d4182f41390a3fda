package targets

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/source/snapshot"
)

// View is a Config as one cluster sees it. It is safe for concurrent use.
type View struct {
	targeted, mine patterns
	suspended      patterns
	substitute     patterns
	retries        []rule
	approved       []string

	// identity holds the cluster.* placeholders, and groups the cluster's variables, the lowest first.
	identity map[string]string
	groups   []group

	// values and secret are by placeholder name, such as "vars.replicas".
	values map[string]string
	secret map[string]bool
	// unknown says why the variables can't be told.
	unknown error
	digest  string
	// used is set by Recording.
	used func(name string)
}

// For gives the view of one cluster. Its faults are all warnings.
func (c *Config) For(name string, labels map[string]string) (*View, []snapshot.Fault) {
	if c == nil {
		c = &Config{}
	}
	set := c.Labels(name, labels)
	v := &View{substitute: c.substitute.forAny(), identity: identityOf(name, set), groups: c.groupsOf(name, set)}
	for _, r := range c.targets {
		v.targeted = append(v.targeted, r.patterns.forAny()...)
		if r.audience.has(name, set) {
			v.mine = append(v.mine, r.patterns.forCluster(v.identity)...)
		}
	}
	for _, r := range c.suspends {
		if r.audience.has(name, set) {
			v.suspended = append(v.suspended, r.patterns.forCluster(v.identity)...)
		}
	}
	for _, r := range c.retries {
		if r.audience.has(name, set) {
			r.patterns = r.patterns.forCluster(v.identity)
			v.retries = append(v.retries, r)
		}
	}
	for _, r := range c.approvals {
		if r.audience.has(name, set) {
			v.approved = append(v.approved, r.patterns...)
		}
	}
	v.fill(nil)
	return v, c.identityWarnings(name, labels)
}

func identityOf(name string, set map[string]string) map[string]string {
	values := map[string]string{}
	if name != "" {
		values["cluster.name"] = name
	}
	for key, value := range set {
		values["cluster.labels."+key] = value
	}
	return values
}

func (c *Config) groupsOf(name string, set map[string]string) (groups []group) {
	for _, g := range c.groups {
		if g.audience.has(name, set) {
			groups = append(groups, g)
		}
	}
	known, _ := c.Known(name)
	return append(groups, group{variables: known.variables})
}

// identityWarnings warns of a cluster's name or labels that look mistyped.
func (c *Config) identityWarnings(name string, own map[string]string) []snapshot.Fault {
	var faults []snapshot.Fault
	warn := func(cause, hint string) {
		faults = append(faults, snapshot.Fault{File: FileName, Cause: cause, Hint: hint, Warning: true})
	}
	if name == "" && len(own) == 0 && len(c.targets) > 0 {
		warn("there are targets, but this cluster has no name and no label", "set --cluster-name or --cluster-label")
	}
	known, _ := c.Known(name)
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if listed, ok := known.Labels[key]; ok && listed != own[key] {
			warn(fmt.Sprintf("cluster %s is listed with %s=%s but runs with %s=%s", name, key, listed, key, own[key]),
				"the flag wins; make the two agree")
		}
	}
	return faults
}

// Includes reports whether the cluster takes the file: no target names it, or
// one that names it picks the cluster.
func (v *View) Includes(path string) bool {
	return !v.targeted.match(path) || v.mine.match(path)
}

// Suspended reports whether the file is to be left alone on the cluster.
func (v *View) Suspended(path string) bool { return v.suspended.match(path) }

// Retry gives a token whose change asks for one more attempt at the file.
func (v *View) Retry(path string) string {
	var tokens []string
	for _, r := range v.retries {
		if r.patterns.match(path) {
			tokens = append(tokens, r.token)
		}
	}
	return strings.Join(tokens, ",")
}

// Approved gives the deletions approved for the cluster, as Snapshot.Approved.
func (v *View) Approved() []string { return slices.Clone(v.approved) }

// Digest changes whenever a result of Substitute may. It is empty when
// substitution is off.
func (v *View) Digest() string { return v.digest }

// Profile is the same for clusters whose views differ only in cluster.name.
//
// Deprecated: Use Selection and Values.
func (v *View) Profile() string {
	values := maps.Clone(v.values)
	delete(values, "cluster.name")
	if len(v.substitute) == 0 {
		values = nil
	}
	text := fmt.Sprintf("%q %q %q %q", v.mine, v.suspended, v.approved, values)
	for _, r := range v.retries {
		text += fmt.Sprintf(" %q %q", r.patterns, r.token)
	}
	// What a file overrides depends on its place among the groups.
	if slices.ContainsFunc(v.groups, func(g group) bool { return g.from != "" }) {
		for _, g := range v.groups {
			text += fmt.Sprintf(" %q %q", g.from, g.variables)
		}
	}
	return text
}
