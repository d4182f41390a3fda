package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/sync/api"
)

// disagreements compares the copies that servers list. A server that can't
// read its directory has no opinion.
func disagreements(view *api.View) []Disagreement {
	servers := map[string][]*api.SourceStatus{}
	for _, record := range view.Sources {
		if s := &record.Status; s.Shared && s.Revision != "" {
			servers[s.Name] = append(servers[s.Name], s)
		}
	}
	applied := map[string]string{}
	for _, record := range view.Manifests {
		applied[record.Status.Name()] = api.Short(record.Status.Checksum)
	}
	all := []Disagreement{}
	for _, source := range slices.Sorted(maps.Keys(servers)) {
		peers := servers[source]
		slices.SortStableFunc(peers, func(a, b *api.SourceStatus) int { return strings.Compare(a.Server, b.Server) })
		checksums := map[string][]string{}
		for i, s := range peers {
			for _, c := range s.Copies {
				if checksums[c.Path] == nil {
					checksums[c.Path] = make([]string, len(peers))
				}
				checksums[c.Path][i] = c.Checksum
			}
		}
		for _, path := range slices.Sorted(maps.Keys(checksums)) {
			if slices.Min(checksums[path]) == slices.Max(checksums[path]) {
				continue
			}
			d := Disagreement{Source: source, Path: path, Applied: applied[source+":"+path]}
			for i, s := range peers {
				d.Copies = append(d.Copies, Copy{
					Server:         s.Server,
					Location:       s.Location,
					Checksum:       checksums[path][i],
					KeelsonVersion: s.Version,
				})
			}
			all = append(all, d)
		}
	}
	return all
}

// Describe says what the server has, beside the copy that is applied.
func (c Copy) Describe(applied string) string {
	text := fmt.Sprintf("%s (Keelson %s) has %s", c.Server, c.KeelsonVersion, cmp.Or(c.Checksum, "no such file"))
	if c.Checksum == applied && applied != "" {
		text += ", which is applied"
	}
	return text
}
