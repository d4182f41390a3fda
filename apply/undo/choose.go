package undo

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.io/keelson/apply/object"
)

// Choose returns the newest copy of each object that name means, in the order in which to restore
// them. A name is an object's ID or UID, a file, or a HelmChart. The copies are newest first.
func Choose(copies []Copy, name string) ([]Copy, error) {
	for _, owner := range []func(Copy) string{byID(name), byFile(name, true), byChart(name), byFile(name, false)} {
		var chosen []Copy
		owners, seen := map[string]bool{}, map[object.Ref]bool{}
		for _, c := range copies {
			if found := owner(c); found != "" && !seen[c.Ref] {
				owners[found], seen[c.Ref] = true, true
				chosen = append(chosen, c)
			}
		}
		if len(owners) > 1 {
			return nil, fmt.Errorf("%s could mean %s; name one of them", name, strings.Join(slices.Sorted(maps.Keys(owners)), " or "))
		}
		if len(chosen) > 0 {
			slices.SortFunc(chosen, func(a, b Copy) int { return object.Compare(a.Ref, b.Ref) })
			return chosen, nil
		}
	}
	return nil, fmt.Errorf("no copy of %s is kept; keelson deleted lists those that are", name)
}

func byID(name string) func(Copy) string {
	return func(c Copy) string {
		// The name of a HelmChart, in any form, stands for its release too.
		if strings.EqualFold(c.Object, name) && !c.IsHelmChart() || string(c.UID) == name {
			return c.Object
		}
		return ""
	}
}

// byFile matches a file's whole path, with or without its source, or else the path's end.
func byFile(name string, whole bool) func(Copy) string {
	return func(c Copy) string {
		_, path, _ := strings.Cut(c.File, ":")
		if !c.Hook && (c.File == name || path == name || !whole && strings.HasSuffix(path, "/"+name)) {
			return c.File
		}
		return ""
	}
}

func byChart(name string) func(Copy) string {
	return func(c Copy) string {
		own := ""
		if c.IsHelmChart() {
			own = c.Key().String()
		}
		chart := cmp.Or(own, c.HelmChart)
		if !c.Hook && (chart == name || strings.HasSuffix(chart, "/"+name) || strings.EqualFold("HelmChart/"+chart, name)) {
			return chart
		}
		return ""
	}
}
