package dryrun

import (
	"errors"
	"fmt"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/internal/depends"
)

// ResolveReleases completes the releases' steps by what all steps would bring.
func (v *Overlay) ResolveReleases(steps []*Step) {
	for _, step := range steps {
		r := step.Release
		if r == nil {
			continue
		}
		if r.NeedsNamespace && !v.For(step.Node).createsNamespace(r.Target.Namespace) {
			continue
		}
		for i, o := range step.Outcomes {
			step.Outcomes[i] = v.For(step.Node).Resolve(o)
		}
	}
}

// Conclude adds to the steps what no single dry run can find out. Files must
// come before releases, as they do in a sync.
func (v *Overlay) Conclude(steps []*Step) {
	for _, step := range steps {
		r := step.Release
		if r == nil {
			continue
		}
		if r.NeedsNamespace && !v.For(step.Node).createsNamespace(r.Target.Namespace) {
			step.Outcomes, r.Action, r.Hooks = nil, "", nil
			step.Fail("namespace " + r.Target.Namespace + " doesn't exist yet; create it, or set createNamespace: true")
		}
		for _, api := range r.Missing {
			if v.BringsAPI(api) {
				step.Note("the chart asks about the API %s, which this sync brings, so it may render more than is shown", api)
			}
		}
	}
	markConflicts(steps)
	for _, step := range steps {
		if r := step.Release; r != nil && r.Action != Uninstall && slices.ContainsFunc(step.Outcomes, refusesRelease) {
			step.Outcomes = slices.DeleteFunc(step.Outcomes, object.Outcome.Done)
			r.Action, r.Hooks = "", nil
		}
	}
}

// refusesRelease is true of the faults that a sync finds before it writes any of a release.
func refusesRelease(o object.Outcome) bool {
	var unknown *kube.UnknownKindError
	var conflict *object.ConflictError
	return errors.As(o.Err, &unknown) || errors.As(o.Err, &conflict) || errors.Is(o.Err, errCreatedTwice)
}

var errCreatedTwice = errors.New("would create it too; remove it from one of the two")

// BlockedNodes lists the files and HelmCharts that would not become ready.
func BlockedNodes(steps []*Step) []depends.Node {
	blocked := map[depends.Node]bool{}
	for _, step := range steps {
		blocked[step.Node] = blocked[step.Node] || step.stallsDependents()
	}
	var nodes []depends.Node
	for _, step := range steps {
		if blocked[step.Node] || slices.ContainsFunc(step.Parts, func(part depends.Node) bool { return blocked[part] }) {
			nodes = append(nodes, step.Node)
		}
	}
	return nodes
}

// markConflicts finds the objects that two steps would both create. The first would have each.
func markConflicts(steps []*Step) {
	creators := map[object.Ref]*Step{}
	for _, step := range steps {
		for i, o := range step.Outcomes {
			switch first := creators[o.Ref]; {
			case o.Verb != object.Created:
			case first == nil:
				creators[o.Ref] = step
			case o.After == nil || o.Is(kube.CRDs) && !object.OwnerOf(o.After).IsRelease():
				step.Outcomes[i].Verb = object.Unchanged // createNamespace and crds/ own nothing.
			default:
				step.Outcomes[i] = o.With(fmt.Errorf("%s %w", first.Name, errCreatedTwice))
			}
		}
	}
}
