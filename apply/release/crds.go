package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/internal/crd"
	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// errOwnedByOther is a crds/ object that has an owner, who keeps it up to date.
var errOwnedByOther = errors.New("it has an owner of its own")

// newerCRDError is a CRD that somebody else installed, and that has what the chart's lacks.
type newerCRDError struct{ lacks []string }

func (e *newerCRDError) Error() string {
	const shown = 3
	return fmt.Sprintf("left as it is, since somebody else installed a newer one: the chart's lacks %s; "+
		"upgrade the chart, or apply its CRD by hand", strings.Join(e.lacks[:min(len(e.lacks), shown)], ", "))
}

func (o *operation) applyCRDs(ctx context.Context) error {
	items := make([]object.Item, len(o.crds))
	for i, p := range o.crds {
		items[i] = object.Item{Wanted: p.Wanted, Role: object.Unmarked, New: len(o.history) == 0}
	}
	applier := o.req.applier()
	applier.Method, applier.Claim = object.Force, o.claimCRD
	var outcomes []object.Outcome
	for _, outcome := range applier.ApplyAll(ctx, items, object.GoOn) {
		var newer *newerCRDError
		if errors.As(outcome.Err, &newer) {
			o.warn(outcome.String() + ": " + newer.Error())
		} else if !errors.Is(outcome.Err, errOwnedByOther) {
			outcomes = append(outcomes, outcome)
		}
	}
	return o.collect(outcomes)
}

func (o *operation) claimCRD(_ context.Context, w *object.Wanted, live *kube.Object) error {
	holder := object.OwnerOf(live)
	switch {
	case holder != object.Owner{} && holder != o.req.owner():
		return errOwnedByOther
	case holder == o.req.owner(), !w.Is(kube.CRDs):
		return nil
	}
	installed, err := crd.Parse(live.JSON)
	if err != nil {
		return err
	}
	own, err := crd.Parse(w.JSON)
	if err != nil {
		return fmt.Errorf("not a valid CustomResourceDefinition: %w", err)
	}
	if lacks := own.Lacks(installed); len(lacks) > 0 && !o.installed(installed) {
		return &newerCRDError{lacks: lacks}
	}
	return nil
}

// installed reports whether an earlier revision of this release had the definition as it is live.
func (o *operation) installed(live *crd.Definition) bool {
	if slices.Contains(o.past.crdShapes, shapeOf(live)) {
		return true
	}
	if o.past.good == nil || len(o.req.stateOf(o.past.good).CRDShapes) > 0 {
		return false
	}
	// The helm CLI's revisions note no shapes, so all there is to go by is who wrote the definition.
	byOther := func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager != o.req.owner().Manager() && e.FieldsV1 != nil && strings.Contains(string(e.FieldsV1.GetRawBytes()), `"f:versions"`)
	}
	return !slices.ContainsFunc(live.ManagedFields, byOther)
}

func shapeOf(d *crd.Definition) string {
	return shortDigest(d.Name + "\n" + strings.Join(d.Shape(), "\n"))
}

// crdShapes digests the versions and fields of each of the chart's CRDs.
func (o *operation) crdShapes(state State) []string {
	if state.CRDs == o.req.Known.CRDs && len(o.crds) == 0 {
		return o.req.Known.CRDShapes
	}
	var shapes []string
	for _, p := range o.crds {
		if d, err := crd.Parse(p.JSON); err == nil && p.Is(kube.CRDs) {
			shapes = append(shapes, shapeOf(d))
		}
	}
	return shapes
}
