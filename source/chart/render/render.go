// Package render turns a chart and its values into a release's manifest and
// hooks. Templates run in child processes of this binary, because one that
// loops, recurses or eats memory can't be stopped in process.
package render

import (
	"context"
	"crypto/sha256"
	"encoding/json"

	"keelson.io/keelson/source/internal/kustomize/build"
)

// HelmVersion is the version of Helm whose template engine this is.
const HelmVersion = "v3.22.1"

// DefaultKubeVersion is what templates see when Input.KubeVersion is empty.
const DefaultKubeVersion = "v1.37.0"

// Input is everything that a rendering depends on.
type Input struct {
	// Archive is the chart's tarball.
	Archive []byte
	// Values is a JSON object: the user's values, without the chart's defaults.
	Values []byte
	// Integers is values.Merged.Integers: JSON pointers to the numbers that
	// templates get as int64. The others are float64, as from a values file.
	Integers []string

	Name, Namespace string
	// Revision counts from 1.
	Revision int
	Upgrade  bool

	// KubeVersion is the API server's gitVersion.
	KubeVersion string
	// APIVersions holds "group/version" and "group/version/Kind"; nil means
	// Helm's defaults. What the chart's own crds/ define is added.
	APIVersions []string
	// MoreAPIVersions are added to APIVersions, or to Helm's defaults.
	MoreAPIVersions []string
	// Template renders as `helm template` does: APIVersions adds to Helm's defaults, and the chart's crds/ add nothing.
	Template bool

	// Patches are YAML lists of {target, patch} as in a kustomization, applied
	// in order to the rendered objects and hooks.
	Patches []string

	// Lookup answers the template function of that name with the JSON of an
	// object, or of a list when name is empty, or with nil for not found. It
	// must ignore namespace for a kind that has none. The chart's own crds/ are
	// added to its answers. If Lookup is nil, nothing is ever found.
	Lookup func(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error)
}

// Output is a rendered chart.
type Output struct {
	// Chart and Hooks are those fields of Helm's release record. Hooks is nil
	// when there are none, which the record omits.
	Chart    json.RawMessage
	Manifest string
	Hooks    json.RawMessage
	Notes    string
	// JSON holds the documents of Manifest as JSON, by the SHA-256 of their text between the separators.
	JSON map[[sha256.Size]byte][]byte
	// CRDs holds the text of each crds/ file of the enabled charts.
	CRDs []string
	// Asked holds each question to .Capabilities.APIVersions.Has and its answer,
	// except those that the chart's own crds/ answer, whatever the cluster has.
	Asked map[string]bool
	// LookedUp says that a template called lookup.
	LookedUp bool
	// UnknownValues holds the dotted paths of given values that the chart
	// neither has a default for nor seems to read.
	UnknownValues []string
	Warnings      []string
}

// toChild is a job, or else the answer to a lookup. Gob leaves Input.Lookup out.
type toChild struct {
	Job         *Input
	Build       *build.Job
	MemoryLimit int64

	Found []byte
	Error string
	// NoCluster says that there is nothing to look in, as with helm template.
	NoCluster bool
}

// toParent is a lookup or the end of a job. An empty one says that the child has started.
type toParent struct {
	Lookup *query
	Output *Output
	Built  *build.Result
	Error  string
	// Asked goes with Error, and is as in Output.
	Asked map[string]bool
}

type query struct{ APIVersion, Kind, Namespace, Name string }
