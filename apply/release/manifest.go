package release

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// Entry is one object of a release.
type Entry struct {
	object.Ref `json:",inline"`
	// Hash digests the document that the object came from.
	Hash string `json:"hash,omitempty"`
	// Fields is the fingerprint that its last apply gave.
	Fields string `json:"fields,omitempty"`
	// Keep is the manifest's resource policy, which must outlast Helm's records when an uninstall is taken up again.
	Keep bool `json:"keep,omitempty"`
}

// part is an object of a manifest. It has no JSON if it needs no applying.
type part struct {
	object.Wanted
	hash, fields string
	keep         bool
}

func (p *part) entry() Entry { return Entry{Ref: p.Ref, Hash: p.hash, Fields: p.fields, Keep: p.keep} }

func shortDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

var sourceComment = regexp.MustCompile(`^# Source: (.*)`)

// parseManifest returns the objects, with their namespaces settled. Of an object stated
// twice, the last counts. On an error it still returns what it could read.
func parseManifest(kinds *kube.Mapper, manifest, where, namespace string) ([]part, error) {
	return parser{}.manifest(kinds, manifest, where, namespace)
}

// parser knows of some documents already, and so has less to do.
type parser struct {
	// known are objects that need no applying. Their documents are not read.
	known []Entry
	// converted is as Rendered.JSON.
	converted map[[sha256.Size]byte][]byte
}

func (ps parser) manifest(kinds *kube.Mapper, manifest, where, namespace string) ([]part, error) {
	byHash := map[string][]part{}
	for _, e := range ps.known {
		byHash[e.Hash] = append(byHash[e.Hash], part{Wanted: object.Wanted{Ref: e.Ref}, hash: e.Hash, fields: e.Fields, keep: e.Keep})
	}
	docs := splitDocuments(manifest)
	parsed, errs := make([][]part, len(docs)), make([]error, len(docs))
	object.Parallel(len(docs), func(i int) {
		hash := shortDigest(docs[i])
		parsed[i] = byHash[hash]
		if parsed[i] == nil {
			parsed[i], errs[i] = ps.document(docs[i], hash, where)
		}
	})
	parts := slices.Concat(parsed...)
	settle(kinds, parts, namespace, parts)
	at := map[object.Ref]int{}
	unique := parts[:0]
	for _, p := range parts {
		if i, seen := at[p.Ref]; seen && p.Name != "" {
			unique[i] = p
			continue
		}
		at[p.Ref] = len(unique)
		unique = append(unique, p)
	}
	return unique, cmp.Or(errs...)
}

// settle gives each part its group and namespace. The scope of a kind that is
// not served yet comes from its CRD among the definers.
func settle(kinds *kube.Mapper, parts []part, namespace string, definers []part) {
	var unserved []*part
	for i := range parts {
		if p := &parts[i]; p.JSON != nil {
			if _, err := p.Resolve(kinds, namespace); err != nil {
				unserved = append(unserved, p)
			}
		}
	}
	if len(unserved) == 0 {
		return
	}
	for i := range definers {
		for _, r := range object.Defines(&definers[i].Wanted) {
			for _, p := range unserved {
				if p.Is(r) && !r.Namespaced {
					p.Namespace = ""
				}
			}
		}
	}
}

func (ps parser) document(doc, hash, where string) ([]part, error) {
	if match := sourceComment.FindStringSubmatch(doc); match != nil {
		where = strings.TrimSpace(match[1])
	}
	data, err := ps.toJSON(doc)
	if err != nil {
		return nil, fmt.Errorf("%s: the template's output is not YAML: %w", where, err)
	}
	parts, err := flatten(data, hash, where)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", where, err)
	}
	return parts, nil
}

func (ps parser) toJSON(doc string) ([]byte, error) {
	text := []byte(doc)
	if data, ok := ps.converted[sha256.Sum256(text)]; ok {
		return data, nil
	}
	return yaml.YAMLToJSON(text)
}

func flatten(data []byte, hash, where string) ([]part, error) {
	if bytes.Equal(data, []byte("null")) || bytes.Equal(data, []byte("{}")) {
		return nil, nil
	}
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name         string            `json:"name"`
			GenerateName string            `json:"generateName"`
			Namespace    string            `json:"namespace"`
			Annotations  map[string]string `json:"annotations"`
		} `json:"metadata"`
		Items json.RawMessage `json:"items"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &head); err != nil {
		return nil, fmt.Errorf("names and annotations must be strings, so quote numbers and booleans there: %w", err)
	}
	var items []json.RawMessage
	itemKind, isList := strings.CutSuffix(head.Kind, "List")
	// A custom resource's own kind may end in List.
	isList = isList && (head.Metadata.Name == "" || itemKind == "" || isBuiltIn(kube.GroupOf(head.APIVersion)))
	if isList && json.Unmarshal(head.Items, &items) == nil {
		var parts []part
		for _, item := range items {
			item = withType(item, head.APIVersion, itemKind)
			// Not the document's own hash, or one intact item would hide the others.
			inner, err := flatten(item, shortDigest(string(item)+hash), where)
			if err != nil {
				return nil, err
			}
			parts = append(parts, inner...)
		}
		return parts, nil
	}
	if head.APIVersion == "" || head.Kind == "" || head.Metadata.Name == "" && head.Metadata.GenerateName == "" {
		return nil, errors.New("the template's output lacks apiVersion, kind or metadata.name")
	}
	return []part{{hash: hash, keep: object.HasKeepPolicy(head.Metadata.Annotations), Wanted: object.Wanted{
		Ref:        object.Ref{Kind: head.Kind, Namespace: head.Metadata.Namespace, Name: head.Metadata.Name},
		APIVersion: head.APIVersion, Annotations: head.Metadata.Annotations, JSON: data, Where: where,
	}}}, nil
}

// withType gives the type of a typed list to an item that states none, as in the API server's own lists.
func withType(item json.RawMessage, apiVersion, kind string) json.RawMessage {
	var top map[string]json.RawMessage
	if json.Unmarshal(item, &top) != nil || len(top) == 0 || top["kind"] != nil {
		return item
	}
	// Strings and decoded JSON always encode.
	top["kind"], _ = json.Marshal(kind)
	if top["apiVersion"] == nil {
		top["apiVersion"], _ = json.Marshal(apiVersion)
	}
	typed, _ := json.Marshal(top)
	return typed
}

// successor gives a recorded object's identity today. A built-in kind that has
// left its API group goes to the group that serves it now, if there is just one.
func successor(kinds *kube.Mapper, ref object.Ref) object.Ref {
	resource, err := kinds.Preferred(ref.Group, ref.Kind)
	var unknown *kube.UnknownKindError
	if errors.As(err, &unknown) && isBuiltIn(ref.Group) {
		candidates := slices.DeleteFunc(kinds.Named(ref.Kind), func(r kube.Resource) bool { return !isBuiltIn(r.Group) })
		if len(candidates) == 1 {
			resource, err = candidates[0], nil
		}
	}
	if err != nil {
		return ref
	}
	ref.Group = resource.Group
	if !resource.Namespaced {
		ref.Namespace = ""
	}
	return ref
}

func isBuiltIn(group string) bool {
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}
