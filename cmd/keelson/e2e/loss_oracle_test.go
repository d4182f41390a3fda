package e2e

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/cmd/internal/harness"
)

// asset is something that can't be made again from a file: a claim, an address or a stored field.
type asset struct {
	// of is the object whose deletion or change would lose the asset.
	of modelObject
	// id tells this asset from a later one of the same name.
	id      string
	ordinal int
	field   string
}

// observation is what the cluster holds, once its controllers are at rest.
type observation struct {
	assets map[asset]bool
	uids   map[modelObject]string
	// storage is the size in the StatefulSet's claim template, which can't be changed in place.
	storage string
}

// lossOracle judges a history by the cluster and the intent alone. It reads none of Keelson's plans.
type lossOracle struct {
	s    *harness.Scene
	last observation
	// agreed has the losses that someone has said yes to, and approved the objects.
	agreed    map[asset]bool
	approved  map[modelObject]bool
	addresses int
	// hasUndo is false for a release that has no keelson deleted.
	hasUndo bool
}

// observe also plays the load balancer's controller, and the person who stores a custom resource.
func (o *lossOracle) observe() observation {
	s := o.s
	s.Eventually(o.controllersAtRest)
	seen := observation{assets: map[asset]bool{}, uids: map[modelObject]string{}}
	for _, object := range modelObjects {
		if live, err := s.Lookup(object.kindAndName()); err == nil && live.GetDeletionTimestamp() == nil {
			seen.uids[object] = string(live.GetUID())
		}
	}
	for _, claim := range s.List("pvc", "") {
		id := "claim " + claim.GetName() + " " + string(claim.GetUID())
		if suffix, ok := strings.CutPrefix(claim.GetName(), "data-db-"); ok {
			ordinal, _ := strconv.Atoi(suffix)
			seen.assets[asset{of: modelStatefulSet, id: id, ordinal: ordinal}] = true
		} else if claim.GetName() == "volume" {
			seen.assets[asset{of: modelClaim, id: id}] = true
		}
	}
	if seen.uids[modelStatefulSet] != "" {
		seen.storage = s.Field("statefulset", "db", "{.spec.volumeClaimTemplates[0].spec.resources.requests.storage}")
	}
	if seen.uids[modelService] != "" && s.Field("service", "lb", "{.spec.type}") == "LoadBalancer" {
		const address = "{.status.loadBalancer.ingress[0].hostname}"
		if s.Field("service", "lb", address) == "" {
			o.addresses++
			s.Patch("service", "lb", fmt.Sprintf("{status: {loadBalancer: {ingress: [{hostname: lb%d.test}]}}}", o.addresses), "status")
		}
		seen.assets[asset{of: modelService, id: "address " + s.Field("service", "lb", address)}] = true
	}
	if seen.uids[modelCRD] != "" {
		o.observeFields(seen)
	}
	return seen
}

func (o *lossOracle) observeFields(seen observation) {
	s, crd := o.s, seen.uids[modelCRD]
	kind, name := modelCRD.kindAndName()
	hasSecond := s.Field(kind, name, "{.spec.versions[0].schema.openAPIV3Schema.properties.second.type}") != ""
	if o.last.uids[modelCRD] != crd {
		second := map[bool]string{true: ", second: b"}[hasSecond]
		s.Apply("{apiVersion: $NS.test/v1, kind: Gadget, metadata: {name: stored}, first: a" + second + "}")
	}
	for _, field := range []string{"first", "second"} {
		// The server prunes by the new schema only a moment after the CRD has changed.
		if (field == "first" || hasSecond) && s.Field(name, "stored", "{."+field+"}") != "" {
			seen.assets[asset{of: modelCRD, id: "field " + field + " " + crd, field: field}] = true
		}
	}
}

// controllersAtRest passes once the StatefulSet has all its claims, and nothing is on its way out.
func (o *lossOracle) controllersAtRest() error {
	s, replicas := o.s, 0
	if set, err := s.Lookup("statefulset", "db"); err == nil {
		replicas, _ = strconv.Atoi(s.FieldOf(set, "{.spec.replicas}"))
		if s.FieldOf(set, "{.status.observedGeneration}") != s.FieldOf(set, "{.metadata.generation}") || set.GetDeletionTimestamp() != nil {
			return errors.New("the StatefulSet's controller is behind")
		}
	}
	pods := 0
	for _, pod := range s.List("pod", "app=db") {
		// A StatefulSet whose name is mistyped has pods with the same label.
		if strings.HasPrefix(pod.GetName(), "db-") {
			pods++
		}
	}
	if replicas > 0 && pods != replicas {
		return fmt.Errorf("the StatefulSet has %d of %d pods", pods, replicas)
	}
	for _, claim := range s.List("pvc", "") {
		if owner := metav1.GetControllerOf(&claim); claim.GetDeletionTimestamp() != nil || owner != nil && owner.Kind == "Pod" {
			return fmt.Errorf("claim %s is on its way out", claim.GetName())
		}
	}
	if crd, err := s.Lookup(modelCRD.kindAndName()); err == nil && crd.GetDeletionTimestamp() != nil {
		return errors.New("the CRD is on its way out")
	}
	return nil
}

// noteApproval agrees to what the intent, as it is now, would lose with the object.
func (o *lossOracle) noteApproval(object modelObject, w *intent) {
	o.approved[object] = true
	for a := range o.last.assets {
		if a.of == object && w.loses(a) {
			o.agreed[a] = true
		}
	}
}

// judge compares the cluster after a sync with the one before it.
func (o *lossOracle) judge(w *intent) error {
	before, now := o.last, o.observe()
	o.last = now
	var faults []error
	for a := range before.assets {
		if !now.assets[a] && !o.agreed[a] {
			faults = append(faults, fmt.Errorf("%s was lost with no yes", a.id))
		}
	}
	for object, uid := range before.uids {
		if now.uids[object] == uid {
			continue
		}
		replaced := object == modelStatefulSet && now.uids[object] != "" && before.storage != now.storage
		if w.wanted(object) && !replaced && (!o.approved[object] || w.slip == nil) {
			faults = append(faults, fmt.Errorf("%s was wanted throughout, and lost its UID", object))
		}
		if o.hasUndo && !strings.Contains(o.s.Keelson("deleted", "-o", "json").WantExit(0).Stdout, uid) {
			faults = append(faults, fmt.Errorf("%s went, and keelson deleted doesn't list it", object))
		}
	}
	// A yes ends with the step that it was for. A slip can hide that step for a while.
	if w.slip == nil {
		maps.DeleteFunc(o.agreed, func(a asset, _ bool) bool { return !w.loses(a) })
		clear(o.approved)
	}
	return errors.Join(faults...)
}
