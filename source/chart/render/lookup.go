package render

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
)

// lookupClient is as much of a dynamic client as Helm's lookup function calls.
type lookupClient struct {
	dynamic.ResourceInterface
	query query
	ask   func(query) ([]byte, error)
	// answers lasts for one rendering, as charts repeat a lookup in each template that includes it.
	answers map[query][]byte
}

// GetClientFor calls every kind namespaced, and leaves the truth to the parent.
func (c lookupClient) GetClientFor(apiVersion, kind string) (dynamic.NamespaceableResourceInterface, bool, error) {
	c.query = query{APIVersion: apiVersion, Kind: kind}
	return c, true, nil
}

func (c lookupClient) Namespace(namespace string) dynamic.ResourceInterface {
	c.query.Namespace = namespace
	return c
}

func (c lookupClient) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	c.query.Name = name
	found, err := c.find()
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	object := new(unstructured.Unstructured)
	return object, json.Unmarshal(found, &object.Object)
}

func (c lookupClient) find() ([]byte, error) {
	if found, asked := c.answers[c.query]; asked {
		return found, nil
	}
	found, err := c.ask(c.query)
	if err == nil {
		c.answers[c.query] = found
	}
	return found, err
}

func (c lookupClient) List(ctx context.Context, _ metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	whole, err := c.Get(ctx, "", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{Object: whole.Object}
	items, _ := whole.Object["items"].([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			// The API server leaves these out of a built-in kind's items.
			fields["apiVersion"], fields["kind"] = c.query.APIVersion, c.query.Kind
			list.Items = append(list.Items, unstructured.Unstructured{Object: fields})
		}
	}
	return list, nil
}
