// Package api holds the objects that Keelson reads and keeps in a cluster:
// k3s's HelmChart and HelmChartConfig, and its own records.
package api

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
)

// DefaultInstance is the name of a Keelson that was given none.
const DefaultInstance = "keelson"

// Keelson's records, all cluster-scoped and labelled with object.InstanceLabel.
var (
	Manifests = kube.Resource{Group: "keelson.io", Version: "v1", Kind: "Manifest", Plural: "manifests"}
	Releases  = kube.Resource{Group: "keelson.io", Version: "v1", Kind: "Release", Plural: "releases"}
	Sources   = kube.Resource{Group: "keelson.io", Version: "v1", Kind: "Source", Plural: "sources"}
)

// Record is the shape of all three: people write the spec, Keelson the status.
type Record[S any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
	Status            S    `json:"status"`
}

type (
	// Manifest is the record of one file.
	Manifest = Record[ManifestStatus]
	// Release is the record of one HelmChart.
	Release = Record[ReleaseStatus]
	// Source is the record of one source, as one server sees it.
	Source = Record[SourceStatus]
)

// Spec is what keelson approve, retry and suspend write.
type Spec struct {
	Suspend bool `json:"suspend,omitempty"`
	// Retry asks for one more attempt each time that it changes.
	Retry string `json:"retry,omitempty"`
	// Approved lists the held steps that may go ahead, as Hold.Approval gives them. A bare
	// ID stands for the hold that the record shows. Keelson removes each once its step has gone.
	Approved []string `json:"approved,omitempty"`
}

// ManifestStatus is what is known of a file.
type ManifestStatus struct {
	Report `json:",inline"`
	Source string `json:"source"`
	Path   string `json:"path"`
	// Location is the directory or repository that the file was in.
	Location string `json:"location,omitempty"`
	// Former is the location before that, while objects that may be of
	// another file of the same name there are still listed.
	Former string `json:"former,omitempty"`
	// Revision is the source's when the file last changed.
	Revision string `json:"revision,omitempty"`
	// Checksum is of the content last acted on, and empty once the file has gone.
	Checksum string `json:"checksum,omitempty"`
	// Serial counts the changes of Checksum; Server made the last one.
	Serial  int64  `json:"serial,omitempty"`
	Server  string `json:"server,omitempty"`
	Objects int    `json:"objects"`
	// Pins has what a kustomization's remote bases, files and charts resolved to, by a digest of each reference.
	Pins map[string]string `json:"pins,omitempty"`
	// Inventory lists every object that may exist because of the file.
	Inventory []Entry `json:"inventory,omitempty"`
	Pruning   Pruning `json:"pruning,omitzero"`
}

// Pruning is what a prune that has to wait must still know after a restart.
type Pruning struct {
	// Since is when the file dropped the objects.
	Since metav1.Time `json:"since,omitzero"`
	// Awaits has the files and HelmCharts that came with that change, and are not applied.
	// "*" stands for more of them than a record names.
	Awaits []string `json:"awaits,omitempty"`
}

// Name is "source:path".
func (s *ManifestStatus) Name() string { return s.Source + ":" + s.Path }

// Entry is one object of a file.
type Entry struct {
	object.Ref `json:",inline"`
	// Hash is of the content applied. It is empty from just before a write
	// until that is known to have succeeded.
	Hash string `json:"hash,omitempty"`
	// Fields is the fingerprint that the write gave.
	Fields string `json:"fields,omitempty"`
	// Patch marks someone else's object, on which the file sets a few fields.
	Patch bool `json:"patch,omitempty"`
	// Warning is what the API server had to say of it.
	Warning string `json:"warning,omitempty"`
}

// ReleaseStatus is what is known of a HelmChart and its release.
type ReleaseStatus struct {
	Report `json:",inline"`
	// HelmChart is "namespace/name". File, "source:path", is where it came from, if from a file.
	HelmChart string         `json:"helmChart"`
	File      string         `json:"file,omitempty"`
	Target    release.Target `json:"target"`
	// User is whom the release's requests impersonate, if anyone.
	User string `json:"user,omitempty"`

	// Reference digests how the HelmChart names its chart, and Resolved is
	// what that came to, on Server.
	Reference string        `json:"reference,omitempty"`
	Resolved  release.Chart `json:"resolved"`
	Server    string        `json:"server,omitempty"`
	// Inputs digests what was last deployed, or stopped at; Spec, the whole
	// spec at the last attempt.
	Inputs string `json:"inputs,omitempty"`
	Spec   string `json:"spec,omitempty"`
	// Failure is why the last attempt failed.
	Failure string `json:"failure,omitempty"`
	// UnreadyFor is roughly how much of its time to become ready the newest revision has used.
	UnreadyFor metav1.Duration `json:"unreadyFor,omitzero"`
	// Overridden says why the release is not what the HelmChart asks for, while a person's revision stands.
	Overridden string `json:"overridden,omitempty"`
	// Origins says which layer each value came from, by dotted path.
	Origins map[string]string `json:"origins,omitempty"`

	// Revision is Helm's newest, Contents what it holds, and RecordVersion the
	// resourceVersion at which that was read.
	Revision      int           `json:"revision,omitempty"`
	RecordVersion string        `json:"recordVersion,omitempty"`
	Contents      release.State `json:"contents"`
	// Remains are objects of uninstalled releases whose deletion is held.
	Remains []Remains `json:"remains,omitempty"`
	// FileRevisions has the shortened Revision of each file that states or configures the HelmChart,
	// from when the release was last deployed and pruned.
	FileRevisions []string `json:"fileRevisions,omitempty"`
	// Awaits is as in Pruning, for the leftovers.
	Awaits []string `json:"awaits,omitempty"`
}

// Key names the HelmChart.
func (s *ReleaseStatus) Key() kube.Key {
	namespace, name, _ := strings.Cut(s.HelmChart, "/")
	return kube.Key{Namespace: namespace, Name: name}
}

// Remains is what an uninstall had to leave.
type Remains struct {
	Target  release.Target `json:"target"`
	Objects []object.Ref   `json:"objects"`
}

// SourceStatus is one server's view of a source.
type SourceStatus struct {
	Name string `json:"name"`
	// Type is "directory" or "git".
	Type     string `json:"type"`
	Location string `json:"location"`
	// Server is empty for git, which is the same on all servers.
	Server string `json:"server,omitempty"`
	// Version is Keelson's.
	Version  string      `json:"version"`
	Revision string      `json:"revision,omitempty"`
	Error    string      `json:"error,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`
	Changed  metav1.Time `json:"changed,omitzero"`
	Writer   string      `json:"writer,omitempty"`
	// Problems are the daemon's errors that could not be put in their own file's or chart's record.
	Problems []string `json:"problems,omitempty"`
	// Shared says that the server is one of several, and so lists its Copies.
	Shared bool   `json:"shared,omitempty"`
	Copies []Copy `json:"copies,omitempty"`
	// History is the last few commits of a git source, oldest first.
	History []Event `json:"history,omitempty"`
	// Controls are a directory's kustomizations and its keelson.yaml, where they keep files back.
	Controls []Control `json:"controls,omitempty"`
}

// Control is a file without which others would be applied differently.
type Control struct {
	Path     string   `json:"path"`
	KeptBack []string `json:"keptBack"`
	// Missing is when the file vanished or was emptied, if it has.
	Missing metav1.Time `json:"missing,omitzero"`
}

// Copy is one server's copy of a file.
type Copy struct {
	Path string `json:"path"`
	// Checksum is shortened, and empty for a file that was removed.
	Checksum string `json:"checksum,omitempty"`
	// Base is the file's Serial if this copy was edited from what is applied.
	Base int64 `json:"base,omitempty"`
}

// Short shortens a checksum or a commit hash.
func Short(checksum string) string { return checksum[:min(len(checksum), 12)] }

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// RecordName makes an object name from any text: readable, and unique by a
// digest of the whole identity.
func RecordName(instance, readable, identity string) string {
	sum := sha256.Sum256([]byte(instance + "\x00" + identity))
	slug := notInName.ReplaceAllString(strings.ToLower(readable), "-")
	slug = strings.Trim(slug[max(len(slug)-50, 0):], "-")
	return strings.TrimPrefix(slug+"-"+hex.EncodeToString(sum[:5]), "-")
}

// RolloutName names the ConfigMap that holds a source's place in a rollout.
func RolloutName(instance, source string) string {
	return RecordName(instance, instance+"-rollout-"+source, source)
}

// StalledProblem is among a source's Problems while its daemon's work has stalled.
const StalledProblem = "work has made no progress for minutes; restart Keelson"
