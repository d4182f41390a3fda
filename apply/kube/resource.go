package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"
)

// Resource is a kind as the cluster serves it in one version.
type Resource struct {
	Group, Version, Kind, Plural string
	Namespaced                   bool
	// HasStatus says that status is a subresource.
	HasStatus bool
	Watchable bool
}

// Resources that every cluster has.
var (
	Namespaces = Resource{Version: "v1", Kind: "Namespace", Plural: "namespaces"}
	Secrets    = Resource{Version: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true}
	ConfigMaps = Resource{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Namespaced: true}
	Pods       = Resource{Version: "v1", Kind: "Pod", Plural: "pods", Namespaced: true}
	Services   = Resource{Version: "v1", Kind: "Service", Plural: "services", Namespaced: true}
	Events     = Resource{Version: "v1", Kind: "Event", Plural: "events", Namespaced: true}
	Claims     = Resource{Version: "v1", Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims", Namespaced: true}
	Jobs       = Resource{Group: "batch", Version: "v1", Kind: "Job", Plural: "jobs", Namespaced: true}
	Leases     = Resource{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease", Plural: "leases", Namespaced: true}
	CRDs       = Resource{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition",
		Plural: "customresourcedefinitions"}

	APIServices         = Resource{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService", Plural: "apiservices"}
	PersistentVolumes   = Resource{Version: "v1", Kind: "PersistentVolume", Plural: "persistentvolumes"}
	ServiceAccounts     = Resource{Version: "v1", Kind: "ServiceAccount", Plural: "serviceaccounts", Namespaced: true}
	ClusterRoleBindings = Resource{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRoleBinding",
		Plural: "clusterrolebindings"}
)

// APIVersion is "group/version", or the version alone for the core group.
func (r Resource) APIVersion() string {
	if r.Group == "" {
		return r.Version
	}
	return r.Group + "/" + r.Version
}

// Path is the URL path of one object, or of the collection if name is empty.
func (r Resource) Path(namespace, name string) string {
	path := "/apis/" + r.APIVersion()
	if r.Group == "" {
		path = "/api/" + r.Version
	}
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	path += "/" + r.Plural
	if name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// Object is any object: its metadata, and all of it as JSON.
type Object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// JSON is not to be relied on where only the metadata was asked for.
	JSON []byte `json:"-"`
}

// Into decodes the object into a type of the caller's.
func (o *Object) Into(target any) error {
	return kjson.UnmarshalCaseSensitivePreserveInts(o.JSON, target)
}

// Detail is how much of an object an answer should hold.
type Detail bool

// The levels of detail.
const (
	Whole        Detail = false
	MetadataOnly Detail = true
)

// Call makes a request whose answer is one object.
func (c *Client) Call(ctx context.Context, req Request, detail Detail) (*Object, error) {
	req.Accept = detail.accept("PartialObjectMetadata")
	body, err := c.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	return decodeObject(body)
}

// Get returns the object, or nil if there is none.
func (c *Client) Get(ctx context.Context, r Resource, namespace, name string, detail Detail) (*Object, error) {
	o, err := c.Call(ctx, Request{Method: http.MethodGet, Path: r.Path(namespace, name)}, detail)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return o, err
}

// Create posts body, which is marshalled as JSON.
func (c *Client) Create(ctx context.Context, r Resource, namespace string, body any, detail Detail) (*Object, error) {
	return c.send(ctx, Request{Method: http.MethodPost, Path: r.Path(namespace, "")}, body, detail)
}

// Update replaces the object with body.
func (c *Client) Update(ctx context.Context, r Resource, namespace, name string, body any, detail Detail) (*Object, error) {
	return c.send(ctx, Request{Method: http.MethodPut, Path: r.Path(namespace, name)}, body, detail)
}

// Patch sends body as a patch to path, which may be a subresource's.
func (c *Client) Patch(ctx context.Context, path string, how types.PatchType, body any, detail Detail) (*Object, error) {
	return c.send(ctx, Request{Method: http.MethodPatch, Path: path, ContentType: string(how)}, body, detail)
}

func (c *Client) send(ctx context.Context, req Request, body any, detail Detail) (*Object, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	req.Body = data
	// Not the applier's manager, whose updates are taken for its own fields.
	req.Query = url.Values{"fieldManager": {"keelson-controller"}}
	return c.Call(ctx, req, detail)
}

// Delete deletes the object, which may be gone already. It is for Keelson's
// own bookkeeping: users' objects are deleted by the applier, under its guards.
func (c *Client) Delete(ctx context.Context, r Resource, namespace, name string, options metav1.DeleteOptions) error {
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = c.Do(ctx, Request{Method: http.MethodDelete, Path: r.Path(namespace, name), Body: body})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// DeleteAll is Delete for a selection, in one request.
func (c *Client) DeleteAll(ctx context.Context, s Selection) error {
	_, err := c.Do(ctx, Request{Method: http.MethodDelete, Path: s.Resource.Path(s.Namespace, ""),
		Query: s.query(), Accept: MetadataOnly.accept("PartialObjectMetadataList")})
	return err
}

// Selection is a set of objects of one resource.
type Selection struct {
	Resource Resource
	// Namespace is empty for all.
	Namespace      string
	Labels, Fields string
	Detail         Detail
	// Lagging takes what the API server has cached, which can be a moment old.
	// To prove that it is current takes the server up to 100 ms.
	Lagging bool
}

func (s Selection) query() url.Values {
	q := url.Values{}
	if s.Labels != "" {
		q.Set("labelSelector", s.Labels)
	}
	if s.Fields != "" {
		q.Set("fieldSelector", s.Fields)
	}
	return q
}

// Each calls visit for every selected object, holding one page at a time.
func (c *Client) Each(ctx context.Context, s Selection, visit func(*Object) error) error {
	_, err := c.pages(ctx, s, visit)
	return err
}

// List returns the selected objects.
func (c *Client) List(ctx context.Context, s Selection) ([]*Object, error) {
	var all []*Object
	err := c.Each(ctx, s, func(o *Object) error {
		all = append(all, o)
		return nil
	})
	return all, err
}

func (c *Client) pages(ctx context.Context, s Selection, visit func(*Object) error) (resourceVersion string, err error) {
	query := s.query()
	query.Set("limit", "500")
	if s.Lagging {
		query.Set("resourceVersion", "0")
	}
	for {
		body, err := c.Do(ctx, Request{Method: http.MethodGet, Path: s.Resource.Path(s.Namespace, ""),
			Query: query, Accept: s.Detail.accept("PartialObjectMetadataList")})
		if err != nil {
			return "", err
		}
		page, err := decodeList(body, func(o *Object) error {
			// Built-in lists leave these out of their items.
			o.Kind, o.APIVersion = cmp.Or(o.Kind, s.Resource.Kind), cmp.Or(o.APIVersion, s.Resource.APIVersion())
			return visit(o)
		})
		if err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
		query.Del("resourceVersion")
		query.Set("continue", page.Continue)
	}
}
