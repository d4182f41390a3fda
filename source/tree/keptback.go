package tree

import (
	"slices"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
)

// keptBack lists, for each kustomization and for keelson.yaml, the files that would be applied
// otherwise without it. A kustomization that is empty or faulty has no entry.
func (p *pass) keptBack(units []unit) map[string][]string {
	kept := map[string][]string{}
	if p.next.controls[targets.FileName].filled && p.find(targets.FileName) != nil {
		kept[targets.FileName] = nil
		for _, u := range units {
			if u.state == snapshot.Untargeted || p.view.Suspended(u.path) || u.outcome != nil && u.outcome.substituted {
				kept[targets.FileName] = append(kept[targets.FileName], u.path)
			}
		}
	}
	// users has, for a file or a folder, the kustomizations that name it or lie in it.
	users := map[string][]string{}
	for _, u := range units {
		control, known := p.next.controls[u.path]
		if !known || !isKustomization(u.path) || control.outline.Guessed {
			continue
		}
		kept[u.path] = nil
		for _, used := range append([]string{folderOf(u.path)}, control.outline.Uses...) {
			users[used] = append(users[used], u.path)
		}
	}
	for _, u := range units {
		for place := u.path; u.kustomizeInput; place = folderOf(place) {
			for _, user := range users[place] {
				if user != u.path {
					kept[user] = append(kept[user], u.path)
				}
			}
			if place == "." {
				break
			}
		}
	}
	for control, paths := range kept {
		slices.Sort(paths)
		kept[control] = slices.Compact(paths)
	}
	return kept
}
