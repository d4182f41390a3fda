package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
)

// Mapper is the discovery cache and REST mapper. Unlike client-go's, it tells
// a kind that isn't served from one whose API is down. That matters because
// the objects of a kind that isn't served count as gone.
type Mapper = Kinds

// Kinds is the former name of Mapper. It remains the declared one, as apidiff
// knows a type in another package's signatures by that name.
//
// Deprecated: Use Mapper.
type Kinds struct {
	client  *Client
	catalog atomic.Pointer[catalog]

	// outage is set from a request that got no answer until one that does.
	outage atomic.Bool
	// refreshDelays has the pauses after which to look again.
	refreshDelays chan []time.Duration

	refreshing chan struct{}
	mu         sync.Mutex
	listeners  []func()
	// expected has the kinds whose CRDs were just written, and until when to wait for them.
	expected map[Resource]time.Time
	// defined has the names of all CRDs that this process has written.
	defined map[string]bool
}

type catalog struct {
	asked   time.Time
	version string
	// kinds lists each kind's versions, the preferred one first.
	kinds map[schema.GroupKind][]Resource
	down  map[string]bool
	apis  []string
}

func newMapper(c *Client) *Mapper {
	k := &Mapper{client: c, refreshing: make(chan struct{}, 1), refreshDelays: make(chan []time.Duration, 1)}
	k.catalog.Store(&catalog{})
	return k
}

// UnknownKindError is a kind that the cluster doesn't serve in that version.
type UnknownKindError struct {
	APIVersion, Kind string
	// Served lists API versions that do have a kind of this name.
	Served []string
}

func (e *UnknownKindError) Error() string {
	if len(e.Served) > 0 {
		return fmt.Sprintf("the cluster has no %s in %s; it serves that kind as %s, so change apiVersion",
			e.Kind, e.APIVersion, strings.Join(e.Served, ", "))
	}
	return fmt.Sprintf("the cluster has no kind %s in %s yet; install its CRD, or check the spelling", e.Kind, e.APIVersion)
}

// GroupDownError is an API group that is registered but doesn't answer.
type GroupDownError struct{ Group string }

func (e *GroupDownError) Error() string {
	return fmt.Sprintf("the API group %s doesn't answer; see kubectl get apiservices", e.Group)
}

// Resolve finds the resource for an object's apiVersion and kind.
func (k *Mapper) Resolve(apiVersion, kind string) (Resource, error) {
	c := k.catalog.Load()
	group := GroupOf(apiVersion)
	for _, r := range c.kinds[schema.GroupKind{Group: group, Kind: kind}] {
		if r.APIVersion() == apiVersion {
			return r, nil
		}
	}
	if c.down[group] {
		return Resource{}, &GroupDownError{Group: group}
	}
	unknown := &UnknownKindError{APIVersion: apiVersion, Kind: kind}
	for _, r := range c.named(kind) {
		// A custom kind often shares its name with another group's.
		if r.Group == group || !strings.Contains(group, ".") || strings.HasSuffix(group, "cattle.io") {
			unknown.Served = append(unknown.Served, r.APIVersion())
		}
	}
	return Resource{}, unknown
}

// Preferred finds a kind in whichever version the cluster prefers.
func (k *Mapper) Preferred(group, kind string) (Resource, error) {
	c := k.catalog.Load()
	if versions := c.kinds[schema.GroupKind{Group: group, Kind: kind}]; len(versions) > 0 {
		return versions[0], nil
	}
	if c.down[group] {
		return Resource{}, &GroupDownError{Group: group}
	}
	return Resource{}, &UnknownKindError{APIVersion: group, Kind: kind}
}

// Named returns the kinds of this name in every group, in preferred versions.
func (k *Mapper) Named(kind string) []Resource { return k.catalog.Load().named(kind) }

func (c *catalog) named(kind string) []Resource {
	var found []Resource
	for gk, versions := range c.kinds {
		if gk.Kind == kind {
			found = append(found, versions[0])
		}
	}
	slices.SortFunc(found, func(a, b Resource) int { return strings.Compare(a.Group, b.Group) })
	return found
}

// GroupOf returns the group part of an apiVersion.
func GroupOf(apiVersion string) string {
	if group, _, ok := strings.Cut(apiVersion, "/"); ok {
		return group
	}
	return ""
}

// ServerVersion is the cluster's version, such as "v1.34.3".
func (k *Mapper) ServerVersion() string { return k.catalog.Load().version }

// APIs lists, sorted, every "group/version" and "group/version/Kind", as a
// chart sees them. The caller must not change it.
func (k *Mapper) APIs() []string { return k.catalog.Load().apis }

// OnChange calls listener after each refresh that found a difference.
func (k *Mapper) OnChange(listener func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listeners = append(k.listeners, listener)
}

// Refresh makes the cache at least as new as this call. Calls share requests.
func (k *Mapper) Refresh(ctx context.Context) error { return k.RefreshIfOlder(ctx, 0) }

// RefreshIfOlder refreshes a cache that is older than age.
func (k *Mapper) RefreshIfOlder(ctx context.Context, age time.Duration) error {
	needed := time.Now().Add(-age)
	select {
	case k.refreshing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	old := k.catalog.Load()
	if old.asked.After(needed) {
		<-k.refreshing
		return nil
	}
	next, err := k.discover(ctx)
	if err == nil {
		k.catalog.Store(next)
	}
	<-k.refreshing
	if err != nil {
		return err
	}
	if old.version != next.version || !slices.Equal(old.apis, next.apis) || !maps.Equal(old.down, next.down) {
		k.mu.Lock()
		listeners := slices.Clone(k.listeners)
		k.mu.Unlock()
		for _, listener := range listeners {
			listener()
		}
	}
	return nil
}

func (k *Mapper) discover(ctx context.Context) (*catalog, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 20*time.Second, errNoAnswer)
	defer cancel()
	c := &catalog{asked: time.Now(), kinds: map[schema.GroupKind][]Resource{}, down: map[string]bool{}}
	version, err := k.client.serverVersion(ctx)
	if err != nil {
		return nil, err
	}
	c.version = version
	conn := k.client.connector.get()
	client, err := discovery.NewDiscoveryClientForConfigAndClient(conn.config, conn.http)
	if err != nil {
		return nil, err
	}
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	var partial *discovery.ErrGroupDiscoveryFailed
	if errors.As(err, &partial) {
		for gv := range partial.Groups {
			c.down[gv.Group] = true
		}
	} else if err != nil {
		return nil, k.client.unreachable(ctx, err)
	}
	byVersion := map[string]*metav1.APIResourceList{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list
	}
	for _, group := range groups {
		for _, v := range group.Versions {
			c.apis = append(c.apis, v.GroupVersion)
			if list := byVersion[v.GroupVersion]; list != nil {
				c.add(group.Name, v.Version, list.APIResources)
			}
		}
	}
	slices.Sort(c.apis)
	c.apis = slices.Compact(c.apis)
	return c, nil
}

func (c *catalog) add(group, version string, resources []metav1.APIResource) {
	for _, api := range resources {
		r := Resource{Group: group, Version: version, Kind: api.Kind, Plural: api.Name,
			Namespaced: api.Namespaced, Watchable: slices.Contains(api.Verbs, "watch")}
		c.apis = append(c.apis, r.APIVersion()+"/"+api.Kind)
		if strings.Contains(api.Name, "/") {
			continue
		}
		r.HasStatus = slices.ContainsFunc(resources, func(sub metav1.APIResource) bool { return sub.Name == api.Name+"/status" })
		gk := schema.GroupKind{Group: group, Kind: api.Kind}
		c.kinds[gk] = append(c.kinds[gk], r)
	}
}

func (c *Client) serverVersion(ctx context.Context) (string, error) {
	o, err := c.Call(ctx, Request{Method: "GET", Path: "/version"}, Whole)
	if err != nil {
		return "", err
	}
	var info apiversion.Info
	err = o.Into(&info)
	return info.GitVersion, err
}
