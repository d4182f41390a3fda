package release

import (
	"context"

	"keelson.io/keelson/apply/object"
)

// HookObjects returns the objects of a revision's hooks, whatever their events.
func (s *Store) HookObjects(ctx context.Context, revision int) ([]object.Wanted, error) {
	rec, err := s.load(ctx, revision)
	if err != nil {
		return nil, err
	}
	var wanted []object.Wanted
	for _, hook := range rec.hooks {
		parts, err := parseManifest(s.Client.Kinds, hook.Manifest, hook.Path, s.Namespace)
		if err != nil {
			return nil, err
		}
		for _, p := range parts {
			wanted = append(wanted, p.Wanted)
		}
	}
	return wanted, nil
}

// RunningHooks returns the Jobs and Pods that an unfinished revision may be waiting for: the one that
// it has recorded, whose name may be generated, or else all that its hooks name.
func (s *Store) RunningHooks(ctx context.Context, revision int) ([]object.Ref, error) {
	rec, err := s.load(ctx, revision)
	if err != nil {
		return nil, err
	}
	if rec.note != nil && rec.Ours() && rec.Status.IsPending() && rec.note.Awaited != nil {
		return []object.Ref{rec.note.Awaited.Ref}, nil
	}
	hooks, err := s.HookObjects(ctx, revision)
	var refs []object.Ref
	for _, hook := range hooks {
		if hook.Name != "" && runs(hook.Ref) {
			refs = append(refs, hook.Ref)
		}
	}
	return refs, err
}
