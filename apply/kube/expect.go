package kube

import (
	"context"
	"maps"
	"slices"
	"time"
)

// establishing covers the 5 s that a CRD takes where there are several API servers.
const establishing = 15 * time.Second

// Await refreshes until the kind is served, as after its CRD was applied.
func (k *Mapper) Await(ctx context.Context, apiVersion, kind string) (Resource, error) {
	for pause := 25 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		r, err := k.Resolve(apiVersion, kind)
		if err == nil || Sleep(ctx, pause) != nil {
			return r, err
		}
		_ = k.RefreshIfOlder(ctx, pause) // The kind's absence is the error to report.
	}
}

func expectation(apiVersion, kind string) Resource { return Resource{Version: apiVersion, Kind: kind} }

// Expect notes that the kind's CRD has just been written.
func (k *Mapper) Expect(r Resource) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.expected == nil {
		k.expected, k.defined = map[Resource]time.Time{}, map[string]bool{}
	}
	k.defined[r.Plural+"."+r.Group] = true
	k.expected[expectation(r.APIVersion(), r.Kind)] = time.Now().Add(establishing)
}

// Expecting reports whether a kind is about to be served.
func (k *Mapper) Expecting() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.expected, func(r Resource, until time.Time) bool {
		_, err := k.Resolve(r.Version, r.Kind)
		return err == nil || time.Now().After(until)
	})
	return len(k.expected) > 0
}

// ResolveSoon is Resolve, but waits for a kind that is expected.
func (k *Mapper) ResolveSoon(ctx context.Context, apiVersion, kind string) (Resource, error) {
	k.mu.Lock()
	until, expected := k.expected[expectation(apiVersion, kind)]
	k.mu.Unlock()
	if !expected {
		return k.Resolve(apiVersion, kind)
	}
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	return k.Await(ctx, apiVersion, kind)
}

// Unestablished returns the name of a CRD that is to be served and is not yet, or nothing.
// It looks at those that are named, and at those that Expect was told of.
func (k *Mapper) Unestablished(ctx context.Context, names []string) string {
	k.mu.Lock()
	names = slices.Concat(names, slices.Collect(maps.Keys(k.defined)))
	k.mu.Unlock()
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if k.isUnestablished(ctx, name) {
			return name
		}
	}
	return ""
}

// Serves reports whether discovery has the kind of the CRD with that name.
func (k *Mapper) Serves(crd string) bool {
	for _, versions := range k.catalog.Load().kinds {
		if versions[0].Plural+"."+versions[0].Group == crd {
			return true
		}
	}
	return false
}

func (k *Mapper) isUnestablished(ctx context.Context, name string) bool {
	if k.Serves(name) {
		return false
	}
	o, err := k.client.Get(ctx, CRDs, "", name, Whole)
	if o == nil || o.DeletionTimestamp != nil {
		return IsTransient(err)
	}
	type version struct {
		Served bool `json:"served"`
	}
	var crd struct {
		Spec struct {
			Versions []version `json:"versions"`
		} `json:"spec"`
	}
	if o.Into(&crd) != nil || !slices.Contains(crd.Spec.Versions, version{Served: true}) {
		return false
	}
	_ = k.RefreshIfOlder(ctx, time.Second) // The caller asks again.
	return true
}
