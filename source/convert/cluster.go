package convert

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// unit is one Flux Kustomization or Argo CD Application. It becomes one file.
type unit struct {
	// owner is nil for the input directory itself.
	owner  *object
	parent *unit
	// name is the file's path within its cluster's folder, less the extension.
	name string
	// dependsOn has the keys of Flux Kustomizations.
	dependsOn          []string
	suspended, noPrune bool

	// built is what the unit deploys, and converted what Keelson is to apply for that.
	built, converted []*object
	// substitutes says that converted has placeholders.
	substitutes bool
	// files are the unit's paths in the output.
	files []string
}

// cluster is all that one cluster deploys.
type cluster struct {
	*conversion
	// name is empty if the input has only one cluster; else it is also the folder in the output.
	name  string
	start string
	roots []*object
	// ownSources are the keys of the GitRepositories that are the input itself.
	ownSources map[string]bool

	units     []*unit
	variables variables
}

func isUnit(o *object) bool {
	return o.is(kustomizeGroup, "Kustomization") || o.is(argoGroup, "Application")
}

// findClusters finds the Kustomizations and Applications that no other one deploys.
// Where two of those have one name, each folder of them is a cluster of its own.
func (c *conversion) findClusters(start string) ([]*cluster, error) {
	var all []*object
	err := c.repo.walk(start, func(name string, isDir bool) bool {
		if !isDir && isManifestName(name) {
			all = append(all, slices.DeleteFunc(c.repo.objectsOf(name), func(o *object) bool { return !isUnit(o) })...)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	roots := c.rootsAmong(all)
	byFolder, folderOf, collide := map[string][]*object{}, map[string]string{}, false
	for _, o := range roots {
		folder := strings.TrimSuffix(path.Dir(o.file), "/flux-system")
		byFolder[folder] = append(byFolder[folder], o)
		other, taken := folderOf[o.String()]
		collide = collide || taken && other != folder
		folderOf[o.String()] = folder
	}
	if !collide {
		return []*cluster{{conversion: c, start: start, roots: roots}}, nil
	}
	var clusters []*cluster
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		name := path.Base(folder)
		if slices.ContainsFunc(clusters, func(other *cluster) bool { return other.name == name }) {
			name = strings.ReplaceAll(folder, "/", "-")
		}
		clusters = append(clusters, &cluster{conversion: c, name: name, start: folder, roots: byFolder[folder]})
	}
	return clusters, nil
}

// rootsAmong leaves out the objects in files that the build of another one reads.
func (c *conversion) rootsAmong(all []*object) []*object {
	deployed := map[string]bool{}
	for _, o := range all {
		// This build only finds files, so its findings are dropped.
		probe := &cluster{conversion: &conversion{repo: c.repo, files: map[string][]byte{}}}
		for _, built := range probe.buildUnit(&unit{owner: o}) {
			if built.file != o.file && isUnit(built) {
				deployed[built.file] = true
			}
		}
	}
	// An object with no path is a patch on another.
	return slices.DeleteFunc(all, func(o *object) bool {
		spec := o.mapAt("spec")
		return deployed[o.file] || spec["sourceRef"] == nil && spec["source"] == nil && spec["sources"] == nil
	})
}

// build builds the roots, and then each Kustomization and Application that comes out.
func (c *cluster) build() {
	c.ownSources = map[string]bool{}
	for _, o := range c.roots {
		var spec fluxKustomization
		if o.decodeSpec(&spec) == nil && c.repo.has(inRepository(spec.Path)) {
			c.ownSources[spec.SourceRef.keyFrom(o)] = true
		}
		c.addUnit(o, nil)
	}
	for i := 0; i < len(c.units); i++ {
		c.buildAndFollow(c.units[i])
	}
	c.buildLooseFiles()
}

func (c *cluster) buildAndFollow(u *unit) {
	u.built = c.buildUnit(u)
	for _, o := range u.built {
		if isUnit(o) {
			c.addUnit(c.filledIn(u, o), u)
		}
	}
}

func (c *cluster) addUnit(owner *object, parent *unit) {
	name := owner.GetName()
	for _, other := range c.units {
		if other.owner != nil && other.owner.String() == owner.String() {
			return
		}
	}
	if namespace := owner.GetNamespace(); namespace != "" && namespace != "flux-system" && namespace != "argocd" {
		name = namespace + "/" + name
	}
	c.units = append(c.units, &unit{owner: owner, parent: parent, name: c.freeName(name)})
}

// freeName keeps a unit's file apart from the others, and from those that mean something to Keelson.
func (c *cluster) freeName(name string) string {
	name = inRepository(name)
	for name == "keelson" || path.Base(name) == "kustomization" || slices.ContainsFunc(c.units, func(u *unit) bool { return u.name == name }) {
		name += "-2"
	}
	return name
}

func (c *cluster) buildUnit(u *unit) []*object {
	if u.owner.group() == argoGroup {
		return c.buildApplication(u)
	}
	return c.buildKustomization(u)
}

// buildLooseFiles takes what no unit deploys: all of an input that has no unit,
// and otherwise what stands in the same files as the roots or beside them.
func (c *cluster) buildLooseFiles() {
	loose := &unit{name: c.freeName("cluster")}
	if len(c.roots) == 0 {
		loose.built = c.buildFolder(&object{file: c.start}, c.start, true, nil)
	}
	seen := map[string]bool{}
	for _, u := range c.units {
		for _, o := range u.built {
			seen[o.file] = true
		}
	}
	for _, root := range c.roots {
		beside := slices.DeleteFunc(c.repo.objectsIn(path.Dir(root.file)), func(o *object) bool { return seen[o.file] })
		for _, o := range beside {
			seen[o.file] = true
		}
		loose.built = append(loose.built, beside...)
	}
	c.units = append(c.units, loose)
}

// find returns an object that the cluster has, or nil.
func (c *cluster) find(group, kind, key string) *object {
	for _, u := range c.units {
		for _, o := range u.built {
			if o.GetKind() == kind && o.key() == key && o.group() == group {
				return o
			}
		}
	}
	// What a root refers to often stands beside it, where no unit deploys it.
	for _, root := range c.roots {
		for _, o := range c.repo.objectsOf(root.file) {
			if o.is(group, kind) && o.key() == key {
				return o
			}
		}
	}
	return nil
}

// translate gives each unit the objects that Keelson is to apply.
func (c *cluster) translate() {
	for _, u := range c.units {
		c.substitute(u)
	}
	for _, u := range c.units {
		for _, o := range u.built {
			u.converted = append(u.converted, c.translateObject(u, o)...)
		}
	}
}

func (c *cluster) translateObject(u *unit, o *object) []*object {
	partOf, _ := o.mapAt("metadata", "labels")["app.kubernetes.io/part-of"].(string)
	switch {
	case o.is(helmGroup, "HelmRelease"):
		return c.translateRelease(u, o)
	case isUnit(o), o.group() == sourceGroup, o.GetKind() == "ArtifactGenerator", o.is(argoGroup, "AppProject"):
	case partOf == "flux" && o.GetKind() != "Namespace":
	case o.is(argoGroup, "ApplicationSet"):
		c.lose(o, "it is not converted", "save what argocd appset generate prints for it, and convert that")
	case strings.HasSuffix(o.group(), fluxSuffix), o.group() == "fluxcd.controlplane.io":
		c.warn(o, "it is left out, as Keelson has no such kind", "see --notify-url-file for alerts, and Renovate for image updates")
	default:
		return []*object{o}
	}
	return nil
}
