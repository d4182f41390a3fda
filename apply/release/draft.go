package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// k3sHashLabel would make k3s take our revision for one of its own.
const k3sHashLabel = "helmcharts.helm.cattle.io/configHash"

// draft makes the record that the operation will fill, and parses its objects.
// It writes nothing.
func (o *operation) draft(ctx context.Context) error {
	newest := o.history.Newest()
	o.resumed = o.decision.Resume && o.past.newest != nil && o.past.newest.Number == newest.Number && o.past.newest.note != nil
	if o.resumed {
		o.record = o.past.newest
	} else if err := o.newRecord(newest.Number + 1); err != nil {
		return err
	}
	o.interrupted = o.resumed && o.record.Status.IsPending()
	if !o.interrupted {
		o.record.note.Awaited = nil
	}
	o.record.note.Held, o.applied = nil, o.record.note.Objects
	o.record.Inputs, o.record.Writer, o.record.Owner = o.req.Inputs, o.req.Writer, o.req.Owner
	o.record.Action, o.record.Passing = o.decision.Action, false
	o.record.Unready, o.record.Manual = false, o.record.Manual || o.decision.Manual

	var ps parser
	if o.decision.Action != Rollback {
		rendered, err := o.req.Render(ctx, o.record.Number, o.decision.Action == Upgrade)
		if err != nil {
			return err
		}
		if err := o.fillFromChart(rendered); err != nil {
			return err
		}
		ps.converted = rendered.JSON
	} else if !o.resumed {
		if err := o.fillFromEarlier(ctx); err != nil {
			return err
		}
	}
	// A hook may delete an object so that the upgrade makes it anew.
	if newest.Deployed() && newest.Number == o.req.KnownRevision && len(o.hooksFor(o.phase().before)) == 0 {
		ps.known = o.req.Intact
	}
	var err error
	o.parts, err = ps.manifest(o.req.Client.Kinds, o.record.manifest, "", o.req.Namespace)
	if err != nil {
		return err
	}
	o.settleScopes(ctx)
	return o.recordInventory()
}

// settleScopes corrects the namespaces of objects whose kind is new. One that
// was recorded wrongly would later pass for a leftover, and be deleted.
func (o *operation) settleScopes(ctx context.Context) {
	unserved := func(p part) bool {
		_, err := o.req.Client.Kinds.Resolve(p.APIVersion, p.Kind)
		return p.JSON != nil && err != nil
	}
	o.defined = map[string]bool{}
	var definers []part
	if slices.ContainsFunc(o.parts, unserved) {
		_ = o.req.Client.Kinds.RefreshIfOlder(ctx, time.Second) // The kind's absence is the error to report.
		definers = slices.Concat(o.crds, o.parts)
		for _, hook := range o.record.hooks {
			if hook.Kind == kube.CRDs.Kind {
				parts, _ := parseManifest(o.req.Client.Kinds, hook.Manifest, hook.Path, o.req.Namespace)
				definers = append(definers, parts...)
			}
		}
	}
	for _, p := range definers {
		for _, r := range object.Defines(&p.Wanted) {
			o.defined[r.APIVersion()+"/"+r.Kind] = true
		}
	}
	settle(o.req.Client.Kinds, o.parts, o.req.Namespace, definers)
}

func (o *operation) newRecord(number int) error {
	now := helmtime.Time{Time: o.req.Client.Now()}
	o.record = &record{Revision: Revision{Release: o.req.Key(), Number: number}, note: &note{},
		info: info{FirstDeployed: now, LastDeployed: now}, fields: map[string]json.RawMessage{}}
	if last := o.past.newest; last != nil {
		o.record.info.FirstDeployed = last.info.FirstDeployed
		o.record.labels = maps.Clone(last.labels)
		delete(o.record.labels, k3sHashLabel)
		delete(o.record.labels, "createdAt")
	}
	o.markMethod()
	return errors.Join(o.record.set("name", o.req.Name), o.record.set("namespace", o.req.Namespace), o.record.set("version", number))
}

func (o *operation) fillFromChart(rendered *Rendered) (err error) {
	crds := joinDocuments(rendered.CRDs)
	state := State{Chart: rendered.Chart, Missing: rendered.Missing, ReadyCheck: o.req.ReadyCheck}
	if crds != "" {
		state.CRDs = shortDigest(crds)
	}
	if state.CRDs != o.req.Known.CRDs || !o.history.Newest().Deployed() || o.history.Newest().Inputs == o.req.Inputs {
		o.crds, err = parseManifest(o.req.Client.Kinds, crds, rendered.Chart.Name+"/crds", o.req.Namespace)
		if err != nil {
			return err
		}
	}
	state.CRDShapes = o.crdShapes(state)
	// A retry keeps the first attempt's output: a password that it made up
	// may be in a database by now.
	basis := shortDigest(fmt.Sprint(string(o.req.Values), o.req.Client.Kinds.ServerVersion(), rendered.Missing))
	keep := o.resumed && basis == o.record.note.Basis && (o.interrupted || !rendered.LookedUp)
	o.record.note.State, o.record.note.Basis = state, basis
	for _, warning := range rendered.Warnings {
		o.warn(warning)
	}
	if keep {
		return nil
	}
	o.record.note.Awaited = nil
	delete(o.record.fields, "config")
	o.record.manifest, o.record.info.Notes, o.record.hooks = rendered.Manifest, rendered.Notes, nil
	o.record.fields["chart"] = rendered.Stored
	if len(o.req.Values) > len("{}") {
		o.record.fields["config"] = o.req.Values
	}
	if len(rendered.Hooks) == 0 {
		return nil
	}
	return json.Unmarshal(rendered.Hooks, &o.record.hooks)
}

func (o *operation) fillFromEarlier(ctx context.Context) (err error) {
	good := o.past.good
	if to := o.decision.To; to != 0 && (good == nil || good.Number != to) {
		good, err = o.req.load(ctx, to)
		if err != nil {
			return err
		}
	}
	if good == nil {
		return errors.New("there is no good revision to roll back to")
	}
	for _, field := range []string{"chart", "config"} {
		if raw, ok := good.fields[field]; ok {
			o.record.fields[field] = raw
		}
	}
	o.record.manifest, o.record.info.Notes, o.record.hooks = good.manifest, good.info.Notes, good.hooks
	o.record.note.State = State{Chart: o.req.stateOf(good).Chart, RolledBackTo: good.Number, CRDShapes: o.past.crdShapes}
	return nil
}

// recordInventory notes what the revision holds and what it must delete, so that
// the record alone is enough to finish after a crash.
func (o *operation) recordInventory() error {
	state := &o.record.note.State
	state.Objects, state.Leftovers = nil, nil
	wanted := map[object.Ref]bool{}
	ownGroups := map[string]bool{}
	for _, p := range o.parts {
		if p.Name == "" {
			return fmt.Errorf("%s: %s has no metadata.name; only a hook can use generateName", p.Where, p.Kind)
		}
		wanted[p.Ref] = true
		state.Objects = append(state.Objects, p.entry())
		if _, group, _ := strings.Cut(p.Name, "."); p.Is(kube.CRDs) {
			ownGroups[group] = true
		}
	}
	// A chart that makes a CRD only where it is missing must not be upgraded for making it.
	state.Missing = slices.DeleteFunc(slices.Clone(state.Missing), func(api string) bool { return ownGroups[kube.GroupOf(api)] })
	for _, p := range o.crds {
		wanted[p.Ref] = true
	}
	o.record.note.MadeHooks = nil
	for _, hook := range o.record.hooks {
		if slices.Equal(hook.Events, []helm.HookEvent{helm.HookTest}) {
			continue
		}
		parts, err := parseManifest(o.req.Client.Kinds, hook.Manifest, hook.Path, o.req.Namespace)
		if err != nil {
			return err
		}
		// An object that the manifest has dropped goes, unless a hook takes its place now.
		isDue := slices.Contains(hook.Events, o.phase().before) || slices.Contains(hook.Events, o.phase().after)
		for _, p := range parts {
			wanted[p.Ref] = wanted[p.Ref] || isDue
			if o.past.madeHooks[p.Ref] {
				o.record.note.MadeHooks = append(o.record.note.MadeHooks, p.Ref)
			}
		}
	}
	for ref := range o.past.objects {
		if !wanted[ref] {
			state.Leftovers = append(state.Leftovers, ref)
		}
	}
	slices.SortFunc(state.Leftovers, object.Compare)
	return nil
}
