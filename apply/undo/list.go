package undo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

const (
	// maxTotal bounds the size of all copies of an instance.
	maxTotal = 32 << 20
	// overhead is what each copy counts for beside its data, so that their number is bounded too.
	overhead = 4 << 10
)

// Selection is the Secrets that hold the copies.
func (s Store) Selection() kube.Selection {
	return kube.Selection{Resource: kube.Secrets, Namespace: s.Namespace, Labels: instanceLabel + "=" + s.Instance, Detail: kube.MetadataOnly}
}

// all returns every stored copy, newest first.
func (s Store) all(ctx context.Context) ([]Copy, error) {
	var copies []Copy
	err := s.client().Each(ctx, s.Selection(), func(secret *kube.Object) error {
		c := Copy{version: secret.ResourceVersion}
		if json.Unmarshal([]byte(secret.Annotations[copyAnnotation]), &c) == nil && secret.Name == s.secretName(c.UID, 0) {
			copies = append(copies, c)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the copies of deleted objects: %w", err)
	}
	slices.SortFunc(copies, func(a, b Copy) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(len(b.version), len(a.version)), cmp.Compare(b.version, a.version))
	})
	return copies, nil
}

// List returns the copies of what went, newest first.
func (s Store) List(ctx context.Context) ([]Copy, error) {
	copies, err := s.all(ctx)
	listed := []Copy{}
	for _, c := range copies {
		if !c.Expires.After(s.Client.Now()) {
			continue
		}
		if c.Provisional {
			live, err := lookUp(ctx, s.client(), c.Ref, kube.MetadataOnly)
			if err != nil {
				return nil, err
			}
			if stays(c, live) {
				continue
			}
		}
		listed = append(listed, c)
	}
	return listed, err
}

// Trim deletes the copies that have expired, and the oldest of those past the limit
// of size. It returns how long until the next expires, or 0 if none is left.
func (s Store) Trim(ctx context.Context) (time.Duration, error) {
	copies, err := s.all(ctx)
	if err != nil {
		return 0, err
	}
	out, next := planTrim(copies, s.Keep, s.Client.Now())
	errs := make([]error, len(out))
	object.Parallel(len(out), func(i int) { errs[i] = s.remove(ctx, out[i]) })
	return next, cmp.Or(errs...)
}

// planTrim takes the copies newest first. To turn copies off shortens the life of none that exist.
func planTrim(copies []Copy, keep time.Duration, now time.Time) (out []Copy, next time.Duration) {
	total := 0
	for _, c := range copies {
		left := c.Expires.Sub(now)
		if keep > 0 {
			left = min(left, c.Time.Add(keep).Sub(now))
		}
		if left > 0 {
			total += c.Size + overhead
		}
		if left <= 0 || total > maxTotal {
			out = append(out, c)
		} else {
			next = min(cmp.Or(next, left), left)
		}
	}
	return out, next
}

// lookUp returns nil for an object that doesn't exist, or whose kind doesn't.
func lookUp(ctx context.Context, client *kube.Client, ref object.Ref, detail kube.Detail) (*kube.Object, error) {
	resource, err := client.Kinds.Preferred(ref.Group, ref.Kind)
	var unknown *kube.UnknownKindError
	if errors.As(err, &unknown) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return client.Get(ctx, resource, ref.Namespace, ref.Name, detail)
}
