// Package validate finds the faults that show only across files, with no cluster.
package validate

import (
	"cmp"
	"fmt"

	"keelson.io/keelson/source/internal/manifest"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/spelling"
)

// chartAnnotation joins a HelmChartConfig to a chart of another name.
const chartAnnotation = "keelson.io/chart"

type identity struct{ group, kind, namespace, name string }

func (id identity) String() string {
	if id.namespace == "" {
		return id.kind + " " + id.name
	}
	return id.kind + " " + id.namespace + "/" + id.name
}

// place is an object in its file.
type place struct {
	identity
	file   string
	object *snapshot.Object
}

func (p place) where() string {
	if p.object.Line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.object.Line)
}

// Snapshot returns the faults that no single file shows: an object in two
// files, and a HelmChartConfig with no HelmChart. It leaves out the faults that
// the snapshot and its files already carry.
func Snapshot(s *snapshot.Snapshot) []snapshot.Fault {
	count, complete := 0, len(s.Unknown) == 0
	for _, file := range s.Files {
		count += len(file.Objects)
		complete = complete && !file.HidesObjects()
	}
	var faults []snapshot.Fault
	var charts, configs []place
	type origin struct{ file, object int32 }
	first := make(map[identity]origin, count)
	for f, file := range s.Files {
		for i := range file.Objects {
			object := &file.Objects[i]
			if object.Annotations["keelson.io/patch"] == "true" {
				continue // A patch sets a few fields and owns nothing.
			}
			id := identity{manifest.Group(object.APIVersion), object.Kind, manifest.Namespace(*object), object.Name}
			if earlier, twice := first[id]; twice {
				other := s.Files[earlier.file]
				faults = append(faults, snapshot.Fault{
					File: file.Path, Line: object.Line,
					Cause: fmt.Sprintf("%s is also in %s", id, place{id, other.Path, &other.Objects[earlier.object]}.where()),
					Hint:  "keep it in only one of the two files",
				})
				continue
			}
			first[id] = origin{int32(f), int32(i)}
			if id.group == manifest.HelmGroup && id.kind == manifest.ChartKind {
				charts = append(charts, place{id, file.Path, object})
			} else if id.group == manifest.HelmGroup && id.kind == manifest.ConfigKind {
				configs = append(configs, place{id, file.Path, object})
			}
		}
	}
	for _, config := range configs {
		wanted := identity{
			manifest.HelmGroup, manifest.ChartKind, config.namespace, cmp.Or(config.object.Annotations[chartAnnotation], config.name),
		}
		// The chart may be in a file that can't be read just now.
		if _, found := first[wanted]; !found && complete {
			faults = append(faults, snapshot.Fault{
				File: config.file, Line: config.object.Line, Warning: true,
				Cause: fmt.Sprintf("the HelmChartConfig matches no %s in this source", wanted),
				Hint:  likelyChart(wanted, config, charts),
			})
		}
	}
	return faults
}

func likelyChart(wanted identity, config place, charts []place) string {
	var neighbours []string
	for _, chart := range charts {
		if chart.name == wanted.name {
			return fmt.Sprintf("set metadata.namespace to %s, as the HelmChart in %s has it", chart.namespace, chart.where())
		}
		if chart.namespace == wanted.namespace {
			neighbours = append(neighbours, chart.name)
		}
	}
	if near := spelling.Nearest(wanted.name, neighbours); near != "" {
		return "did you mean " + near
	}
	if config.object.Namespace == "" {
		return "set metadata.namespace to the HelmChart's, which is kube-system for those that k3s packages"
	}
	return "check its name and namespace, unless the HelmChart comes from elsewhere"
}
