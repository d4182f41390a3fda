package inputs

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/sync/api"
)

// The digests in this file are stored in the cluster. A change to what goes into
// one would upgrade or retry every release.

// Digest hashes plain data.
func Digest(parts ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(parts) // Plain data always encodes.
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// ReleaseDigest covers all that goes into a release, and nothing of how that is written down.
func ReleaseDigest(archiveDigest string, v Values, settings Settings) string {
	patches := make([]json.RawMessage, len(settings.Patches))
	for i, text := range settings.Patches {
		patch, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			patch, _ = json.Marshal(text) // A string always encodes.
		}
		patches[i] = patch
	}
	return Digest(archiveDigest, json.RawMessage(v.tracked.JSON), v.tracked.Integers, v.ignored, patches)
}

// Digest changes with any edit that could end a failure, but for those that ReleaseDigest covers.
func (s Spec) Digest(settings Settings) string {
	spec := s.Chart.Spec
	spec.ValuesContent, spec.ChartContent = "", ""
	configs := make([]api.Overridable, len(s.Configs))
	for i, c := range s.Configs {
		configs[i] = c.Spec
		configs[i].ValuesContent = ""
	}
	return Digest(spec, configs, settings.User, s.Chart.Annotations[api.SkipHooksAnnotation])
}

// Reference digests how the HelmChart names its chart.
func (s Spec) Reference() string {
	spec := s.Chart.Spec
	return Digest(spec.Chart, spec.Repo, spec.Version, spec.ChartContent)
}
