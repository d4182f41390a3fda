package kube

import "context"

// NewMirror is the former name of NewCache.
//
// Deprecated: Use NewCache.
func NewMirror[T any](ctx context.Context, c *Client, s Selection, digest func(*Object) (T, bool), changed func(Change[T])) *Cache[T] {
	return NewCache(ctx, c, s, digest, changed)
}

// DormantMirror is the former name of NewLazyCache.
//
// Deprecated: Use NewLazyCache.
func DormantMirror[T any](
	c *Client, s Selection, digest func(*Object) (T, bool), changed func(Change[T]),
) (_ *Cache[T], follow func(context.Context)) {
	return NewLazyCache(c, s, digest, changed)
}

// IsPassing is the former name of IsTransient.
//
// Deprecated: Use IsTransient.
func IsPassing(err error) bool { return IsTransient(err) }
