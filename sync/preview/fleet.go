package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/snapshot"
)

// Group is the sources as some clusters all get them.
type Group struct {
	// Clusters is empty for a single cluster that needs no naming.
	Clusters []string
	Sources  []Source
}

// Finding is a fault and the clusters that it hits.
type Finding struct {
	snapshot.Fault
	// Clusters is sorted.
	Clusters []string `json:"clusters,omitempty"`
}

// FleetVerdict is a Verdict on many clusters. What several of them share counts once.
type FleetVerdict struct {
	Findings  []Finding `json:"findings"`
	Clusters  int       `json:"clusters,omitempty"`
	Files     int       `json:"files"`
	Objects   int       `json:"objects"`
	Unchecked []string  `json:"uncheckedCharts,omitempty"`
}

// FleetBundle is a Bundle for many clusters.
type FleetBundle struct {
	Charts   []BundledChart `json:"charts"`
	Images   []string       `json:"images"`
	Findings []Finding      `json:"findings"`
	Clusters int            `json:"clusters,omitempty"`
}

// ValidateFleet is Validate for each group, in place of Sources.
func (o *Offline) ValidateFleet(ctx context.Context, groups []Group) (FleetVerdict, error) {
	o, done := o.withCache()
	defer done()
	var verdict FleetVerdict
	var found findings
	seen := coverage{read: map[string]bool{}, targeted: map[string]bool{}, objects: map[objectInFile]bool{}}
	for _, g := range groups {
		s := o.of(g).survey()
		evaluation := s.evaluate(ctx)
		if ctx.Err() != nil {
			return FleetVerdict{}, context.Cause(ctx)
		}
		found.add(evaluation.Findings, g.Clusters)
		seen.add(s)
		verdict.Clusters += len(g.Clusters)
		verdict.Unchecked = append(verdict.Unchecked, evaluation.Unchecked...)
	}
	if verdict.Clusters > 0 {
		found.add(seen.gaps(), nil)
	}
	slices.Sort(verdict.Unchecked)
	verdict.Findings, verdict.Unchecked = found.sorted(), slices.Compact(verdict.Unchecked)
	verdict.Files, verdict.Objects = len(seen.read), len(seen.objects)
	return verdict, nil
}

// BundleFleet is Bundle for each group, in place of Sources.
func (o *Offline) BundleFleet(ctx context.Context, groups []Group, cluster *kube.Client) (FleetBundle, error) {
	o, done := o.withCache()
	defer done()
	all := FleetBundle{Charts: []BundledChart{}, Images: []string{}}
	var found findings
	listed := map[BundledChart]bool{}
	for _, g := range groups {
		b, err := o.of(g).Bundle(ctx, cluster)
		if err != nil {
			return FleetBundle{}, err
		}
		found.add(b.Findings, g.Clusters)
		all.Clusters, all.Images = all.Clusters+len(g.Clusters), append(all.Images, b.Images...)
		for _, chart := range b.Charts {
			if !listed[chart] {
				listed[chart], all.Charts = true, append(all.Charts, chart)
			}
		}
	}
	slices.Sort(all.Images)
	all.Images, all.Findings = slices.Compact(all.Images), found.sorted()
	return all, nil
}

func (o *Offline) of(g Group) *Offline {
	own := *o
	own.Sources = g.Sources
	return &own
}

// findings gathers each fault once. The zero value is empty.
type findings struct {
	list  []Finding
	index map[snapshot.Fault]int
}

func (f *findings) add(faults []snapshot.Fault, clusters []string) {
	if f.index == nil {
		f.index = map[snapshot.Fault]int{}
	}
	for _, fault := range faults {
		at, known := f.index[fault]
		if !known {
			at, f.index[fault] = len(f.list), len(f.list)
			f.list = append(f.list, Finding{Fault: fault})
		}
		f.list[at].Clusters = append(f.list[at].Clusters, clusters...)
	}
}

func (f *findings) sorted() []Finding {
	list := append([]Finding{}, f.list...)
	for i := range list {
		list[i].Clusters = slices.Compact(slices.Sorted(slices.Values(list[i].Clusters)))
	}
	slices.SortStableFunc(list, func(a, b Finding) int { return byPlace(a.Fault, b.Fault) })
	return list
}

// coverage is what the clusters take, all together.
type coverage struct {
	read map[string]bool
	// targeted has every file, and is true of those that some cluster is meant to get.
	targeted map[string]bool
	objects  map[objectInFile]bool
}

type objectInFile struct {
	object.Ref
	file string
}

func (c coverage) add(s *survey) {
	for _, file := range s.whole.Files {
		c.targeted[file.Path] = c.targeted[file.Path] || file.State != snapshot.Untargeted
		if file.State == snapshot.Parsed || file.State == snapshot.Broken {
			c.read[file.Path] = true
		}
	}
	for _, o := range s.objects {
		c.objects[objectInFile{o.Ref, s.name(o.source, o.file.Path)}] = true
	}
}

// gaps warns, once, of the files that no cluster takes.
func (c coverage) gaps() []snapshot.Fault {
	unused := slices.DeleteFunc(slices.Sorted(maps.Keys(c.targeted)), func(name string) bool { return c.targeted[name] })
	if len(unused) == 0 {
		return nil
	}
	others := ""
	if len(unused) > 1 {
		others = fmt.Sprintf("this file and %d more are", len(unused)-1)
	}
	return []snapshot.Fault{{
		File: unused[0], Warning: true, Cause: cmp.Or(others, "this file is") + " meant for no listed cluster, and so not checked",
		Hint: "correct the target in keelson.yaml, or list a cluster that it picks",
	}}
}
