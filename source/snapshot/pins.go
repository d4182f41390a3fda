package snapshot

import "context"

// Pins says what the remote bases, files and charts of a kustomization resolved to, by a digest of each reference.
type Pins map[string]string

type pinsKey struct{}

// WithPins returns a context under which a source's builds keep the pins that recorded gives for their paths.
// A source knows no cluster, and so learns in this way what the cluster's records say.
func WithPins(ctx context.Context, recorded func(path string) Pins) context.Context {
	return context.WithValue(ctx, pinsKey{}, recorded)
}

// RecordedPins returns the pins that ctx has for the file at path, if any.
func RecordedPins(ctx context.Context, path string) Pins {
	if recorded, ok := ctx.Value(pinsKey{}).(func(string) Pins); ok {
		return recorded(path)
	}
	return nil
}
