package render

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// withOwnCRDs completes the cluster's answer to a lookup with the chart's crds/.
// Helm creates those before it renders, whereas Keelson writes nothing until it has.
func withOwnCRDs(q query, found []byte, files []crdFile) ([]byte, error) {
	if q.Name != "" {
		if len(found) > 0 {
			return found, nil
		}
		if own := ownObjects(q, files); len(own) > 0 {
			return own[0].MarshalJSON()
		}
		return nil, nil
	}
	own := ownObjects(q, files)
	if len(own) == 0 && (len(found) > 0 || !definesKind(q, files)) {
		return found, nil
	}
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(q.APIVersion)
	list.SetKind(q.Kind + "List")
	if len(found) > 0 {
		if err := json.Unmarshal(found, list); err != nil {
			return nil, err
		}
	}
	for _, object := range own {
		if !slices.ContainsFunc(list.Items, func(live unstructured.Unstructured) bool { return live.GetName() == object.GetName() }) {
			list.Items = append(list.Items, object)
		}
	}
	return list.MarshalJSON()
}

// ownObjects returns the objects in crds/ that the lookup asks for.
func ownObjects(q query, files []crdFile) (objects []unstructured.Unstructured) {
	for _, file := range files {
		for _, text := range splitDocuments(file.text) {
			var o unstructured.Unstructured
			// CRDs are large, so only a likely one is parsed. A broken one is reported when it is applied.
			if !strings.Contains(text, q.Kind) || !strings.Contains(text, q.Name) || yaml.Unmarshal([]byte(text), &o) != nil {
				continue
			}
			if o.GetAPIVersion() == q.APIVersion && o.GetKind() == q.Kind && (q.Name == "" || o.GetName() == q.Name) {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

func definesKind(q query, files []crdFile) bool {
	for i := range files {
		if strings.Contains(files[i].text, q.Kind) && slices.Contains(files[i].defines(), q.APIVersion+"/"+q.Kind) {
			return true
		}
	}
	return false
}
