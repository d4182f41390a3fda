package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/resid"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"
)

// patchEntry is an item of a kustomization's patches.
type patchEntry struct {
	Target *types.Selector `json:"target"`
	Patch  string          `json:"patch"`
}

// renderedObject is one object of a rendered file. Unless patched, it keeps its text.
type renderedObject struct {
	file, text string
	// node is nil for a comment, and for an object that a patch deleted.
	node    *kyaml.RNode
	patched bool
}

// applyPatches edits rendered files before they are sorted, so that a patch can
// also make or unmake a hook.
func applyPatches(files map[string]string, lists []string, namespace string, warnings *warningLog) error {
	var entries []patchEntry
	for _, list := range lists {
		var parsed []patchEntry
		if err := yaml.UnmarshalStrict([]byte(list), &parsed); err != nil {
			return fmt.Errorf("patches must be a list of {target, patch}, where patch is a string: %w", withoutQuotes(err, list))
		}
		entries = append(entries, parsed...)
	}
	if len(entries) == 0 {
		return nil
	}
	documents, err := splitFiles(files)
	if err != nil {
		return err
	}
	for i, entry := range entries {
		matched, err := entry.apply(documents, namespace)
		if err != nil {
			return fmt.Errorf("patch %d: %w", i+1, err)
		}
		if !matched {
			warnings.add(fmt.Sprintf("patch %d matches no object of the chart; check its target", i+1))
		}
	}
	clear(files)
	for _, d := range documents {
		if d.patched {
			if d.node == nil {
				continue
			}
			d.text, err = d.node.String()
			if err != nil {
				return fmt.Errorf("%s: %w", d.file, err)
			}
		}
		files[d.file] += "---\n" + d.text + "\n"
	}
	return nil
}

func splitFiles(files map[string]string) ([]*renderedObject, error) {
	var documents []*renderedObject
	for _, file := range slices.Sorted(maps.Keys(files)) {
		for _, text := range splitDocuments(files[file]) {
			var parsed kyaml.Node
			if kyaml.Unmarshal([]byte(text+"\n"), &parsed) != nil {
				return nil, outputError(file, files[file], text)
			}
			d := &renderedObject{file: file, text: text}
			if len(parsed.Content) == 1 && parsed.Content[0].Kind == kyaml.MappingNode {
				d.node = kyaml.NewRNode(parsed.Content[0])
			}
			documents = append(documents, d)
		}
	}
	return documents, nil
}

func (e patchEntry) apply(documents []*renderedObject, namespace string) (matched bool, err error) {
	if strings.TrimSpace(e.Patch) == "" {
		return false, errors.New("patch is empty; give a strategic merge patch or a list of JSON patch operations")
	}
	var operations []map[string]any
	if yaml.Unmarshal([]byte(e.Patch), &operations) == nil {
		if e.Target == nil {
			return false, errors.New("a JSON patch needs a target")
		}
		// The filter takes whatever starts with a bracket for JSON.
		text, err := yaml.YAMLToJSON([]byte(e.Patch))
		return patchEach(documents, e.Target, namespace, func(*kyaml.RNode) (kio.Filter, error) {
			return patchjson6902.Filter{Patch: string(text)}, err
		})
	}
	patches, err := kio.FromBytes([]byte(e.Patch))
	if err != nil {
		return false, fmt.Errorf("neither a strategic merge patch nor a JSON patch: %w", withoutQuotes(err, e.Patch))
	}
	for _, patch := range patches {
		target := e.Target
		if target == nil {
			if patch.GetKind() == "" || patch.GetName() == "" {
				return false, errors.New("a patch needs a target, or a kind and metadata.name of its own")
			}
			target = &types.Selector{ResId: resid.ResId{
				Gvk:  resid.Gvk{Kind: regexp.QuoteMeta(patch.GetKind())},
				Name: regexp.QuoteMeta(patch.GetName()), Namespace: regexp.QuoteMeta(patch.GetNamespace()),
			}}
		}
		found, err := patchEach(documents, target, namespace, func(object *kyaml.RNode) (kio.Filter, error) {
			// As in kustomize, the name in a patch is a placeholder.
			fitted := patch.Copy()
			fitted.SetApiVersion(object.GetApiVersion())
			fitted.SetKind(object.GetKind())
			err := errors.Join(fitted.SetName(object.GetName()), fitted.SetNamespace(object.GetNamespace()))
			return patchstrategicmerge.Filter{Patch: fitted}, err
		})
		if err != nil {
			return false, err
		}
		matched = matched || found
	}
	return matched, nil
}

func patchEach(
	documents []*renderedObject, target *types.Selector, namespace string, filterFor func(*kyaml.RNode) (kio.Filter, error),
) (matched bool, err error) {
	pattern, err := types.NewSelectorRegex(target)
	if err != nil {
		return false, fmt.Errorf("target: %w", err)
	}
	for _, d := range documents {
		if d.node == nil || !pattern.MatchGvk(resid.GvkFromNode(d.node)) || !pattern.MatchName(d.node.GetName()) ||
			!pattern.MatchNamespace(cmp.Or(d.node.GetNamespace(), namespace)) {
			continue
		}
		byLabel, labelErr := d.node.MatchesLabelSelector(target.LabelSelector)
		byAnnotation, annotationErr := d.node.MatchesAnnotationSelector(target.AnnotationSelector)
		if err := cmp.Or(labelErr, annotationErr); err != nil {
			return false, fmt.Errorf("target: %w", err)
		}
		if !byLabel || !byAnnotation {
			continue
		}
		matched = true
		name := d.node.GetKind() + " " + d.node.GetName()
		if err := d.patch(filterFor); err != nil {
			return false, fmt.Errorf("%s in %s: %w", name, d.file, err)
		}
	}
	return matched, nil
}

func (d *renderedObject) patch(filterFor func(*kyaml.RNode) (kio.Filter, error)) error {
	if err := d.node.DeAnchor(); err != nil {
		return err
	}
	filter, err := filterFor(d.node)
	if err != nil {
		return err
	}
	result, err := filter.Filter([]*kyaml.RNode{d.node})
	if err != nil {
		return err
	}
	d.patched, d.node = true, nil
	if len(result) > 0 && !result[0].IsNilOrEmpty() {
		d.node = result[0]
	}
	return nil
}
