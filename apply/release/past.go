package release

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	helm "helm.sh/helm/v3/pkg/release"

	"keelson.io/keelson/apply/object"
)

// maxPast bounds how many unfinished revisions are read for their objects.
const maxPast = 20

// past is what earlier revisions may have left in the cluster.
type past struct {
	// newest is the newest record that decodes; good is the last good one.
	newest, good *record
	damaged      []Revision
	objects      map[object.Ref]bool
	// hooks has the objects of all hooks; madeHooks, those that are known to have been made.
	hooks, madeHooks map[object.Ref]bool
	// kept has the objects that a recorded manifest tells Helm to keep.
	kept map[object.Ref]bool
	// crdShapes are those of the revisions' crds/ folders.
	crdShapes []string
	// leftovers are those of the objects that a revision gave up, and that may be another owner's by now.
	leftovers map[object.Ref]bool
	// summaries, kept only in a dry run, are of the revisions that were read.
	summaries []*Summary
}

// readPast reads the last good revision and all since, since a failed one may
// have made objects that no other lists.
func (r *Request) readPast(ctx context.Context, history History) (*past, error) {
	p := &past{objects: map[object.Ref]bool{}, hooks: map[object.Ref]bool{}, madeHooks: map[object.Ref]bool{},
		kept: map[object.Ref]bool{}, leftovers: map[object.Ref]bool{}}
	p.add(r, r.Known)
	good, _ := history.LastGood()
	read := 0
	for _, revision := range slices.Backward(history) {
		if revision.Status == helm.StatusUninstalled || p.good != nil {
			break
		}
		read++
		if read > maxPast && revision.Number != good.Number {
			continue
		}
		rec, err := r.load(ctx, revision.Number)
		var corrupt *CorruptError
		if errors.As(err, &corrupt) {
			p.damaged = append(p.damaged, revision)
			continue
		}
		if err != nil {
			return nil, err
		}
		if p.newest == nil {
			p.newest = rec
		}
		if rec.Number <= good.Number && (rec.Deployed() || rec.Status == helm.StatusSuperseded) {
			p.good = rec
		}
		summary := r.summarize(rec)
		if r.DryRun {
			p.summaries = append(p.summaries, summary)
		}
		p.add(r, summary.State)
		p.addKept(r, rec.manifest)
		p.addHooks(r, rec)
	}
	return p, nil
}

func (p *past) addHooks(r *Request, rec *record) {
	for _, hook := range rec.hooks {
		parts, _ := parseManifest(r.Client.Kinds, hook.Manifest, hook.Path, r.Namespace)
		for _, part := range parts {
			ref := successor(r.Client.Kinds, part.Ref)
			p.hooks[ref] = true
			if hook.LastRun.Phase == helm.HookPhaseSucceeded || rec.note != nil && slices.Contains(rec.note.MadeHooks, ref) {
				p.madeHooks[ref] = true
			}
		}
	}
}

// addKept is for the records whose entries don't note the policy. It parses only
// the documents that can have a resource policy.
func (p *past) addKept(r *Request, manifest string) {
	for _, doc := range splitDocuments(manifest) {
		if !strings.Contains(doc, "resource-policy") {
			continue
		}
		parts, _ := parseManifest(r.Client.Kinds, doc, "", r.Namespace)
		for _, part := range parts {
			if part.keep {
				p.kept[successor(r.Client.Kinds, part.Ref)] = true
			}
		}
	}
}

func (p *past) add(r *Request, state State) {
	for _, shape := range state.CRDShapes {
		if !slices.Contains(p.crdShapes, shape) {
			p.crdShapes = append(p.crdShapes, shape)
		}
	}
	for _, e := range state.Objects {
		ref := successor(r.Client.Kinds, e.Ref)
		p.objects[ref], p.kept[ref] = true, p.kept[ref] || e.Keep
	}
	for _, ref := range state.Leftovers {
		ref = successor(r.Client.Kinds, ref)
		p.objects[ref], p.leftovers[ref] = true, true
	}
}

// stateOf gives a record's state, from its manifest if it has no note of ours.
func (s *Store) stateOf(rec *record) State {
	if rec.note != nil && rec.Ours() {
		return rec.note.State
	}
	state := State{Chart: rec.chart()}
	// What can't be parsed was never applied.
	parts, _ := parseManifest(s.Client.Kinds, rec.manifest, "", s.Namespace)
	for _, p := range parts {
		p.Ref = successor(s.Client.Kinds, p.Ref)
		state.Objects = append(state.Objects, p.entry())
	}
	return state
}

// Summary is one revision, decoded.
type Summary struct {
	Revision    Revision
	State       State
	Description string
	// Values may hold secrets.
	Values []byte
	// Started is when its writer began, by the writer's clock.
	Started time.Time

	store    *Store
	manifest string
}

// Objects returns those objects of the revision's manifest that are wanted, and parses no others.
func (s *Summary) Objects(isWanted func(object.Ref) bool) (objects []object.Wanted) {
	others := slices.DeleteFunc(slices.Clone(s.State.Objects), func(e Entry) bool { return isWanted(e.Ref) })
	// What can't be parsed was never applied.
	parts, _ := parser{known: others}.manifest(s.store.Client.Kinds, s.manifest, "", s.store.Namespace)
	for _, p := range parts {
		if isWanted(p.Ref) {
			objects = append(objects, p.Wanted)
		}
	}
	return objects
}

// Read decodes one revision. The error may be a *CorruptError.
func (s *Store) Read(ctx context.Context, revision int) (*Summary, error) {
	rec, err := s.load(ctx, revision)
	if err != nil {
		return nil, err
	}
	return s.summarize(rec), nil
}

func (s *Store) summarize(rec *record) *Summary {
	summary := &Summary{Revision: rec.Revision, State: s.stateOf(rec), Description: rec.info.Description,
		Values: rec.fields["config"], Started: rec.info.LastDeployed.Time, store: s, manifest: rec.manifest}
	if rec.Status == helm.StatusUninstalling {
		summary.Started = rec.info.Deleted.Time
	}
	return summary
}

// Objects returns the objects of a revision's manifest.
func (s *Store) Objects(ctx context.Context, revision int) ([]object.Wanted, error) {
	rec, err := s.load(ctx, revision)
	if err != nil {
		return nil, err
	}
	parts, err := parseManifest(s.Client.Kinds, rec.manifest, "", s.Namespace)
	wanted := make([]object.Wanted, len(parts))
	for i, p := range parts {
		wanted[i] = p.Wanted
	}
	return wanted, err
}
