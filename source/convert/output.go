package convert

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/internal/kustomize"
	"keelson.io/keelson/source/targets"
)

// keelsonConfig is the part of keelson.yaml that a conversion writes.
type keelsonConfig struct {
	Clusters   []nameRef     `json:"clusters,omitempty"`
	Targets    []configEntry `json:"targets,omitempty"`
	Substitute []string      `json:"substitute,omitempty"`
	Variables  []configEntry `json:"variables,omitempty"`
	Suspend    []configEntry `json:"suspend,omitempty"`
}

type configEntry struct {
	Clusters string            `json:"clusters,omitempty"`
	Paths    []string          `json:"paths,omitempty"`
	Set      map[string]string `json:"set,omitempty"`
	From     string            `json:"from,omitempty"`
}

func (c *conversion) writeConfig(config keelsonConfig) {
	if !reflect.ValueOf(config).IsZero() {
		c.files[targets.FileName], _ = yaml.Marshal(config) // It is plain data.
	}
}

// write adds the cluster's files to the output, and its part to keelson.yaml.
func (c *cluster) write(config *keelsonConfig) {
	c.dropDuplicates()
	copies := map[string]string{}
	for _, u := range c.units {
		u.apart = map[string]types.Kustomization{}
		u.converted = slices.DeleteFunc(u.converted, func(o *object) bool { return c.writeApart(u, o, copies, config) })
		if len(u.converted) > 0 {
			u.files = append(u.files, c.fileOf(u))
		}
	}
	for _, u := range c.units {
		c.writeUnit(u)
		c.writeKustomizations(u)
		if u.substitutes && len(u.converted) > 0 {
			config.Substitute = append(config.Substitute, c.fileOf(u))
		}
		if u.suspended && len(u.files) > 0 {
			config.Suspend = append(config.Suspend, configEntry{Paths: u.files})
		}
	}
	if c.name != "" {
		config.Clusters = append(config.Clusters, nameRef{c.name})
		config.Targets = append(config.Targets, configEntry{Clusters: c.name, Paths: []string{c.name + "/"}})
	}
	for _, secret := range c.variables.secrets {
		config.Variables = append(config.Variables, configEntry{Clusters: c.name, From: copies[secret.file]})
	}
	if len(c.variables.values) > 0 {
		config.Variables = append(config.Variables, configEntry{Clusters: c.name, Set: c.variables.values})
	}
}

func (c *cluster) fileOf(u *unit) string { return path.Join(c.name, u.name+".yaml") }

// dropDuplicates leaves each object to the first unit that has it, as Keelson allows one owner.
func (c *cluster) dropDuplicates() {
	first := map[string]*object{}
	var deferredNamespaces []string
	for _, u := range c.units {
		for _, o := range u.converted {
			if o.deferred != nil {
				deferredNamespaces = append(deferredNamespaces, o.deferred.namespaces...)
			}
		}
	}
	for _, u := range c.units {
		u.converted = slices.DeleteFunc(u.converted, func(o *object) bool {
			id := o.group() + " " + o.String()
			earlier := first[id]
			switch {
			case o.GetKind() == remoteKind:
				return false
			case o.implied && slices.Contains(deferredNamespaces, o.GetName()):
				return true
			case earlier == nil:
				first[id] = o
			case o.GetKind() == "HelmChart":
				c.lose(o, "another release has that name, and a HelmChart is named as its release",
					"write this one by hand, with the HelmChart in another namespace")
			case !reflect.DeepEqual(earlier.Object, o.Object) && o.GetKind() != "Namespace":
				c.warn(o, "it is deployed twice, and the copy from "+earlier.file+" is kept", "check that this one is not needed")
			}
			return earlier != nil
		})
	}
}

// writeApart gives a folder of its own to what can't be written into the unit's
// file: a deferred build, and an encrypted file, which must stay as it is.
func (c *cluster) writeApart(u *unit, o *object, copies map[string]string, config *keelsonConfig) (written bool) {
	folder := path.Join(c.name, u.name, inRepository(o.GetName()))
	for slices.Contains(u.files, path.Join(folder, kustomize.FileNames[0])) {
		folder += "-2"
	}
	name := path.Join(folder, kustomize.FileNames[0])
	k := types.Kustomization{Namespace: o.GetNamespace()}
	switch {
	case o.deferred != nil:
		k = o.deferred.kustomization
		if o.deferred.holdsController() {
			o.incomplete = true
			c.lose(o, name+" would start Flux or Argo CD again", "take that out of it"+thenResume)
		}
		for file, data := range o.deferred.files {
			c.files[path.Join(folder, file)] = data
		}
	case o.isEncrypted():
		original := c.repo.objectsOf(o.file)
		if !slices.ContainsFunc(original, func(written *object) bool { return written.GetName() == o.GetName() }) {
			o.incomplete = true
			c.lose(o, "it is encrypted, and the build renames it", "give it its new name in "+name+thenResume)
		} else if original[0].GetName() != o.GetName() {
			return true // The first object of its file brings it.
		}
		k.Resources = []string{path.Base(o.file)}
		copies[o.file] = path.Join(folder, k.Resources[0])
		c.files[copies[o.file]], _ = c.repo.read(o.file) // It has been read before.
	case hasEncryptedData(o):
		u.suspended = true
		c.lose(o, "it is generated from an encrypted file", "copy its secretGenerator and that file into the output"+thenResume)
		return true
	default:
		return false
	}
	u.files, u.apart[name] = append(u.files, name), k
	if o.incomplete {
		config.Suspend = append(config.Suspend, configEntry{Paths: []string{name}})
	}
	return true
}

// writeKustomizations gives what was set apart the annotations that the unit's other objects have.
func (c *cluster) writeKustomizations(u *unit) {
	for name, k := range u.apart {
		if u.noPrune {
			k.Patches = append(slices.Clip(k.Patches), annotationPatch("keelson.io/prune", "false"))
		}
		if needed := c.dependenciesOf(u); len(needed) > 0 {
			k.Patches = append(slices.Clip(k.Patches), annotationPatch("keelson.io/depends-on", strings.Join(needed, ", ")))
		}
		c.files[name], _ = yaml.Marshal(k) // It is plain data.
	}
}

func hasEncryptedData(o *object) bool {
	for _, value := range o.mapAt("data") {
		text, _ := base64.StdEncoding.DecodeString(fmt.Sprint(value)) // Other data is not encrypted.
		if o.GetKind() == "Secret" && bytes.Contains(text, []byte("ENC[AES256_GCM,")) {
			return true
		}
	}
	return false
}

func (c *cluster) writeUnit(u *unit) {
	if len(u.converted) == 0 {
		return
	}
	isChart := func(o *object) bool { return o.GetKind() == "HelmChart" }
	// On a HelmChart the annotation holds back the release; on any other object, the whole file.
	waiting := u.converted
	if i := slices.IndexFunc(u.converted, func(o *object) bool { return !isChart(o) }); i >= 0 {
		waiting = u.converted[i : i+1]
	}
	for _, name := range c.dependenciesOf(u) {
		for _, o := range waiting {
			addDependency(o, name)
		}
	}
	var text bytes.Buffer
	for _, o := range u.converted {
		if u.noPrune {
			o.annotate("keelson.io/prune", "false")
		}
		data, _ := yaml.Marshal(o.Object) // It came from JSON.
		fmt.Fprintf(&text, "---\n# From %s\n%s", strings.Join(strings.Fields(o.file), " "), data)
	}
	c.files[c.fileOf(u)] = text.Bytes()
}

// dependenciesOf lists the files of the Kustomizations that the unit, or one that deploys it, depends on.
func (c *cluster) dependenciesOf(u *unit) []string {
	var files []string
	for dependent := u; dependent != nil; dependent = dependent.parent {
		for _, key := range dependent.dependsOn {
			i := slices.IndexFunc(c.units, func(other *unit) bool { return other.owner != nil && other.owner.key() == key })
			if i < 0 {
				c.warn(dependent.owner, "it depends on "+key+", which is not in the input", "add keelson.io/depends-on by hand", "spec", "dependsOn")
				continue
			}
			files = append(files, c.units[i].files...)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}
