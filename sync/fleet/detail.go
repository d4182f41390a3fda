package fleet

import (
	"cmp"
	"slices"
	"strings"

	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/sync/status"
)

// The most entries of each list of a Detail. The size of a report may allow fewer.
const (
	maxProblems = 10
	maxHolds    = 20
	maxCharts   = 50
	// maxObject is the longest Kind/namespace/name.
	maxObject = 63 + 1 + 63 + 1 + 253
)

// Detail is what a cluster tells the fleet of one source's files and releases.
// It holds no values, and no content of an object.
type Detail struct {
	// Problems are the worst first.
	Problems []Problem     `json:"problems,omitempty"`
	Held     []status.Hold `json:"held,omitempty"`
	Charts   []Chart       `json:"charts,omitempty"`
	// Omitted counts the entries for which there was no room.
	Omitted Omitted `json:"omitted,omitzero"`
}

// Problem is a file or release that is not ready, or is suspended.
type Problem struct {
	// Name is a file's path, or "HelmChart namespace/name".
	Name string `json:"name"`
	// Label is as in keelson status.
	Label string `json:"label"`
	Cause string `json:"cause,omitempty"`
}

// Chart is the chart that a release runs.
type Chart struct {
	// Release is its HelmChart's namespace/name.
	Release string `json:"release"`
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Omitted has a count for each list of a Detail.
type Omitted struct {
	Problems int `json:"problems,omitempty"`
	Held     int `json:"held,omitempty"`
	Charts   int `json:"charts,omitempty"`
}

// NewDetail takes from the report on one source what the fleet is to see.
func NewDetail(r *status.Report) *Detail {
	var d Detail
	stated := map[string]bool{}
	for i := range r.Releases {
		release := &r.Releases[i]
		stated[release.File] = true
		d.add("HelmChart "+release.Name, &release.Item)
		if release.Revision > 0 && release.Chart != "" {
			d.Charts = append(d.Charts, Chart{Release: release.Name, Name: release.Chart, Version: release.Version})
		}
	}
	for i := range r.Files {
		if f := &r.Files[i]; !f.Echoes() || !stated[f.Name] {
			d.add(f.Path, &f.Item)
		}
	}
	labels := status.Labels()
	slices.SortStableFunc(d.Problems, func(a, b Problem) int {
		return cmp.Compare(slices.Index(labels, a.Label), slices.Index(labels, b.Label))
	})
	return d.bounded()
}

func (d *Detail) add(name string, item *status.Item) {
	d.Held = append(d.Held, item.Held...)
	if item.Health != status.Healthy || item.State == "suspended" {
		d.Problems = append(d.Problems, Problem{Name: name, Label: item.Label, Cause: strings.TrimPrefix(item.Message, name+": ")})
	}
}

// bounded gives a copy with short lists of printable, redacted text. Writers and readers both use it.
func (d *Detail) bounded() *Detail {
	if d == nil {
		return nil
	}
	var b Detail
	b.Problems, b.Omitted.Problems = boundList(d.Problems, maxProblems, d.Omitted.Problems, func(p Problem) Problem {
		return Problem{Name: plain(p.Name, maxError), Label: plain(p.Label, maxName), Cause: plainMessage(p.Cause)}
	})
	b.Held, b.Omitted.Held = boundList(d.Held, maxHolds, d.Omitted.Held, func(h status.Hold) status.Hold {
		return status.Hold{Object: plain(h.Object, maxObject), Reason: plainMessage(h.Reason)}
	})
	b.Charts, b.Omitted.Charts = boundList(d.Charts, maxCharts, d.Omitted.Charts, func(c Chart) Chart {
		return Chart{Release: plain(c.Release, maxObject), Name: plain(c.Name, maxName), Version: plain(c.Version, maxName)}
	})
	return &b
}

// boundList cleans the first entries of a list, and adds the rest to the count of those omitted.
func boundList[T any](list []T, limit, omitted int, clean func(T) T) (kept []T, total int) {
	for _, entry := range list[:min(len(list), limit)] {
		kept = append(kept, clean(entry))
	}
	return kept, max(omitted, 0) + len(list) - len(kept)
}

// smaller gives a copy with one entry less, or nil if there is none. Charts go first, as they need nobody.
func (d *Detail) smaller() *Detail {
	s := *d
	switch {
	case len(s.Charts) > 0:
		s.Charts = s.Charts[:len(s.Charts)-1]
		s.Omitted.Charts++
	case len(s.Held) > len(s.Problems):
		s.Held = s.Held[:len(s.Held)-1]
		s.Omitted.Held++
	case len(s.Problems) > 0:
		s.Problems = s.Problems[:len(s.Problems)-1]
		s.Omitted.Problems++
	default:
		return nil
	}
	return &s
}

// plainMessage is plain for text that may quote an address with credentials.
func plainMessage(text string) string { return plain(redact.New().Message(text), maxError) }
