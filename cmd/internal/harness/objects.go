package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	sigsyaml "sigs.k8s.io/yaml"
)

// person is the field manager of what a test writes.
const person = "person"

// locate returns the client for an object, and its bare name.
func (s *Scene) locate(kindName, name string) (dynamic.ResourceInterface, string, error) {
	k, err := s.api.find(s.Expand(kindName), "")
	if err != nil {
		return nil, "", err
	}
	namespace, name := s.split(name)
	return s.api.in(namespace, k), name, nil
}

func (s *Scene) split(name string) (namespace, bare string) {
	name = s.Expand(name)
	if namespace, bare, ok := strings.Cut(name, "/"); ok {
		return namespace, bare
	}
	return s.Namespace, name
}

// Lookup is Get with an error in place of a failure, for use in Eventually.
func (s *Scene) Lookup(kind, name string) (*unstructured.Unstructured, error) {
	client, name, err := s.locate(kind, name)
	if err != nil {
		return nil, err
	}
	return client.Get(context.Background(), name, metav1.GetOptions{})
}

// Get returns an object, which must exist.
func (s *Scene) Get(kind, name string) *unstructured.Unstructured {
	s.t.Helper()
	object, err := s.Lookup(kind, name)
	s.Must(err)
	return object
}

// UID returns an object's UID, which changes if it is deleted and made again.
func (s *Scene) UID(kind, name string) string {
	s.t.Helper()
	return string(s.Get(kind, name).GetUID())
}

// Exists says whether an object exists. The kind must, so that a slip in its name
// can't pass for absence.
func (s *Scene) Exists(kind, name string) bool {
	s.t.Helper()
	_, err := s.Lookup(kind, name)
	if !apierrors.IsNotFound(err) {
		s.Must(err)
	}
	return err == nil
}

// WantExists checks that an object exists and is not being deleted.
func (s *Scene) WantExists(kind, name string) {
	s.t.Helper()
	if s.Get(kind, name).GetDeletionTimestamp() != nil {
		s.t.Fatalf("%s %s is being deleted", kind, name)
	}
}

// WantGone checks that an object doesn't exist.
func (s *Scene) WantGone(kind, name string) {
	s.t.Helper()
	s.Must(s.checkGone(kind, name))
}

// WaitExists waits for an object, and for its kind if that is still to come.
func (s *Scene) WaitExists(kind, name string) {
	s.t.Helper()
	s.Eventually(func() error {
		_, err := s.Lookup(kind, name)
		return err
	})
}

// WaitGone waits until an object doesn't exist.
func (s *Scene) WaitGone(kind, name string) {
	s.t.Helper()
	s.Eventually(func() error { return s.checkGone(kind, name) })
}

func (s *Scene) checkGone(kind, name string) error {
	s.t.Helper()
	if s.Exists(kind, name) {
		return fmt.Errorf("%s %s exists", kind, name)
	}
	return nil
}

// Field evaluates a kubectl JSONPath template, such as "{.data.k}", on an object
// that must exist. A missing field gives "".
func (s *Scene) Field(kind, name, template string) string {
	s.t.Helper()
	return s.FieldOf(s.Get(kind, name), template)
}

// FieldOf is Field for an object at hand.
func (s *Scene) FieldOf(object *unstructured.Unstructured, template string) string {
	s.t.Helper()
	value, err := s.evaluate(object, template)
	s.Must(err)
	return value
}

func (s *Scene) evaluate(object *unstructured.Unstructured, template string) (string, error) {
	s.t.Helper()
	query := jsonpath.New(template).AllowMissingKeys(true)
	s.Must(query.Parse(s.Expand(template)))
	var value strings.Builder
	err := query.Execute(&value, object.Object)
	return value.String(), err
}

// WantField checks what Field gives.
func (s *Scene) WantField(kind, name, template, want string) {
	s.t.Helper()
	s.Must(s.checkField(kind, name, template, want))
}

// WaitField waits until the object exists and Field gives want.
func (s *Scene) WaitField(kind, name, template, want string) {
	s.t.Helper()
	s.Eventually(func() error { return s.checkField(kind, name, template, want) })
}

func (s *Scene) checkField(kind, name, template, want string) error {
	s.t.Helper()
	object, err := s.Lookup(kind, name)
	if err != nil {
		return err
	}
	got, err := s.evaluate(object, template)
	want = s.Expand(want)
	if err == nil && got != want {
		return fmt.Errorf("%s %s: %s is %q, want %q", kind, name, template, got, want)
	}
	return err
}

// Condition returns a template for Field that gives one key, such as "status" or
// "message", of the condition of that type.
func Condition(conditionType, key string) string {
	return fmt.Sprintf("{.status.conditions[?(@.type==%q)].%s}", conditionType, key)
}

// List returns the objects of a kind that match a label selector, which may be
// empty: those in the scene's namespace, or all if the kind is cluster-scoped.
func (s *Scene) List(kind, selector string) []unstructured.Unstructured {
	s.t.Helper()
	objects, err := s.list(kind, s.Namespace, selector)
	s.Must(err)
	return objects
}

// Records returns this instance's records of kind "manifest", "release" or
// "source". There are none before Keelson has installed its CRDs.
func (s *Scene) Records(kind string) []unstructured.Unstructured {
	s.t.Helper()
	return s.recordsOf(kind, s.Instance)
}

func (s *Scene) recordsOf(kind, instance string) []unstructured.Unstructured {
	s.t.Helper()
	records, err := s.list(kind+".keelson.io", "", "keelson.io/instance="+instance)
	known := kind == "manifest" || kind == "release" || kind == "source"
	if !known || !errors.Is(err, errUnknownKind) {
		s.Must(err)
	}
	return records
}

func (s *Scene) list(kind, namespace, selector string) ([]unstructured.Unstructured, error) {
	client, _, err := s.locate(kind, namespace+"/")
	if err != nil {
		return nil, err
	}
	list, err := client.List(context.Background(), metav1.ListOptions{LabelSelector: s.Expand(selector)})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Apply does what `kubectl apply --server-side --force-conflicts` does for a
// person in the scene's namespace. It waits for a kind that is still to come.
func (s *Scene) Apply(documents string) {
	s.t.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(s.Expand(documents)))
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return
		}
		s.Must(err)
		if len(object.Object) > 0 {
			s.apply(&object)
		}
	}
}

func (s *Scene) apply(object *unstructured.Unstructured) {
	s.t.Helper()
	gvk := object.GroupVersionKind()
	var k kind
	s.Eventually(func() (err error) {
		k, err = s.api.find(gvk.Kind+"."+gvk.Group, gvk.Version)
		return err
	})
	_, err := s.api.in(cmp.Or(object.GetNamespace(), s.Namespace), k).
		Apply(context.Background(), object.GetName(), object, metav1.ApplyOptions{FieldManager: person, Force: true})
	s.Must(err)
}

// Patch edits an object as a person, with a merge patch in YAML or JSON. Give
// "status" as the last argument to patch that subresource.
func (s *Scene) Patch(kind, name, patch string, subresource ...string) {
	s.t.Helper()
	client, name, err := s.locate(kind, name)
	s.Must(err)
	body, err := sigsyaml.YAMLToJSON([]byte(s.Expand(patch)))
	s.Must(err)
	_, err = client.Patch(context.Background(), name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: person}, subresource...)
	s.Must(err)
}

// Delete deletes an object as kubectl does, but doesn't wait for it to go.
func (s *Scene) Delete(kind, name string) {
	s.t.Helper()
	client, name, err := s.locate(kind, name)
	s.Must(err)
	s.Must(client.Delete(context.Background(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}
