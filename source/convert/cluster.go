package convert

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"keelson.io/keelson/source/internal/document"
)

// unit is one Flux Kustomization or Argo CD Application, which becomes one file, or an ApplicationSet.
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
	// apart has the kustomizations among those, by path.
	apart map[string]types.Kustomization
}

// cluster is all that one cluster deploys.
type cluster struct {
	*conversion
	// name is empty if the input has only one cluster; else it is also the folder in the output.
	name  string
	start string
	roots []*object

	units     []*unit
	variables variables
}

var unitGroup = regexp.MustCompile(`(?m)^apiVersion:\W*(kustomize\.toolkit\.fluxcd\.io|argoproj\.io)/`)

func isUnit(o *object) bool {
	return o.is(kustomizeGroup, "Kustomization") || o.is(argoGroup, "Application") || o.is(argoGroup, "ApplicationSet")
}

// findClusters finds the Kustomizations and Applications that no other one deploys.
// Where two of those have one name, each folder of them is a cluster of its own.
func (c *conversion) findClusters(start string) ([]*cluster, error) {
	var all []*object
	err := c.repo.walk(".", func(name string, isDir bool) bool {
		if !isDir && isManifestName(name) {
			all = append(all, slices.DeleteFunc(c.repo.objectsOf(name), func(o *object) bool {
				return !isForController(o) && o.GetKind() != "ArtifactGenerator"
			})...)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	c.findSources(all)
	roots := c.rootsAmong(slices.DeleteFunc(all, func(o *object) bool {
		return !isUnit(o) || start != "." && !strings.HasPrefix(o.file, start+"/")
	}))
	c.loseDamaged(start, roots)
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
	folders := slices.Sorted(maps.Keys(byFolder))
	for _, folder := range folders {
		name := distinctPart(folder, folders)
		if slices.ContainsFunc(clusters, func(other *cluster) bool { return other.name == name }) {
			name = strings.ReplaceAll(folder, "/", "-")
		}
		clusters = append(clusters, &cluster{conversion: c, name: name, start: folder, roots: byFolder[folder]})
	}
	return clusters, nil
}

// distinctPart gives the last segment of a folder's path that not all the folders have.
func distinctPart(folder string, folders []string) string {
	for _, segment := range slices.Backward(strings.Split(folder, "/")) {
		if slices.ContainsFunc(folders, func(other string) bool { return !slices.Contains(strings.Split(other, "/"), segment) }) {
			return segment
		}
	}
	return path.Base(folder)
}

// loseDamaged reports the manifests that don't parse and that no build may come upon: those that may be roots, or stand beside one.
func (c *conversion) loseDamaged(start string, roots []*object) {
	for name, fault := range c.repo.damaged {
		data, _ := c.repo.read(name) // It has been read before.
		text, _ := document.ToUTF8(data)
		isBeside := slices.ContainsFunc(roots, func(o *object) bool { return path.Dir(o.file) == path.Dir(name) })
		if (start == "." || strings.HasPrefix(name, start+"/")) && (isBeside && document.HasKind(text) || unitGroup.Match(text)) {
			fault.File = name
			c.findings = append(c.findings, fault)
		}
	}
}

// rootsAmong leaves out the objects in files that the build of another one reads.
func (c *conversion) rootsAmong(all []*object) []*object {
	deployed := map[string]bool{}
	for _, o := range all {
		// This build only finds files, so its findings are dropped.
		probe := &cluster{conversion: &conversion{repo: c.repo, sources: c.sources, files: map[string][]byte{}}}
		objects := probe.buildUnit(&unit{owner: o})
		for _, app := range objects {
			if app.madeBy != nil {
				objects = append(objects, probe.buildUnit(&unit{owner: app})...)
			}
		}
		for _, built := range objects {
			if built.file != o.file && isUnit(built) {
				deployed[built.file] = true
			}
		}
	}
	// An object with no path is a patch on another.
	return slices.DeleteFunc(all, func(o *object) bool {
		spec := o.mapAt("spec")
		return deployed[o.file] || spec["sourceRef"] == nil && spec["source"] == nil && spec["sources"] == nil && spec["generators"] == nil
	})
}

// build builds the roots, and then each Kustomization and Application that comes out.
func (c *cluster) build() {
	for _, o := range c.roots {
		c.addUnit(o, nil)
	}
	for done := 0; done < len(c.units); {
		// A unit's variables may come from any other of its round.
		round := c.units[done:]
		done = len(c.units)
		for _, u := range round {
			u.built = c.buildUnit(u)
		}
		for _, u := range round {
			c.follow(u)
		}
	}
	c.buildLooseFiles()
}

func (c *cluster) follow(u *unit) {
	for _, o := range u.built {
		if isUnit(o) {
			c.addUnit(c.filledIn(u, o), u)
		}
	}
}

func (c *cluster) addUnit(owner *object, parent *unit) {
	name := cmp.Or(owner.GetName(), "unnamed")
	for _, other := range c.units {
		if other.owner != nil && other.owner.String() == owner.String() {
			return
		}
	}
	if namespace := owner.GetNamespace(); namespace != "" && namespace != "flux-system" && namespace != "argocd" {
		name = namespace + "/" + name
	}
	if owner.GetKind() == "ApplicationSet" {
		name += "-set" // It has no file, so it leaves its name to an Application.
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
	switch u.owner.GetKind() {
	case "ApplicationSet":
		return c.buildApplicationSet(u.owner)
	case "Application":
		return c.buildApplication(u)
	}
	return c.buildKustomization(u)
}

// buildLooseFiles takes what no unit deploys: all of an input that has no unit,
// and otherwise what stands in the same files as the roots or beside them.
func (c *cluster) buildLooseFiles() {
	loose := &unit{name: c.freeName("cluster")}
	if len(c.roots) == 0 {
		loose.built = c.buildFolder(&object{file: c.start}, c.start, true, types.Kustomization{}, nil)
	}
	seen := map[string]bool{}
	for _, u := range c.units {
		for _, o := range u.built {
			seen[o.file] = seen[o.file] || o.madeBy == nil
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
	c.substitute()
	for _, u := range c.units {
		for _, o := range u.built {
			converted := c.translateObject(u, o)
			u.converted = append(u.converted, converted...)
			if len(converted) > 0 && o.GetKind() != remoteKind {
				u.substitutes = u.substitutes || o.substitutes
				// An Application's HelmChart has an annotation of its own for this.
				u.suspended = u.suspended || o.incomplete && o.annotation(suspendAnnotation) == ""
			}
		}
		for above := u; above != nil && above.owner != nil; above = above.parent {
			if above.owner.incomplete {
				u.suspended = true
				c.lose(above.owner, "it has a variable whose value is not known", "write the value in what it deploys"+thenResume, "spec")
			}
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
	case o.is("fluxcd.controlplane.io", "ResourceSet"):
		c.lose(o, "what it generates is not converted", "save what flux-operator build resourceset prints for it, and convert that")
	case o.group() == helmGroup, o.group() == kustomizeGroup:
		c.lose(o, "Flux has no such kind", "write HelmRelease or Kustomization", "kind")
	case strings.HasSuffix(o.group(), fluxSuffix), o.group() == "fluxcd.controlplane.io":
		c.warn(o, "it is left out, as Keelson has no such kind", "see --notify-url-file for alerts, and Renovate for image updates")
	default:
		return []*object{o}
	}
	return nil
}
