package files

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

// refusedByAdmission reports whether a webhook or a policy kept a write from happening.
func refusedByAdmission(err error) bool {
	text := err.Error()
	denied := strings.Contains(text, "admission webhook") || strings.Contains(text, "ValidatingAdmissionPolicy")
	// Several slow webhooks outlast the API server's own deadline.
	return denied || kube.IsWebhookDown(err) || apierrors.IsTimeout(err)
}

// planUnrecorded picks what may be done while admission refuses the file's record, as the file may hold
// the cure. A crash can't orphan an object that the record lists already. A patch of an admission
// configuration makes no object. written has the hashes that have been applied in this way.
func planUnrecorded(p objectPlan, recorded []object.Ref, written map[object.Ref]string) (apply []object.Item, drop []object.Ref) {
	listed := make(map[object.Ref]bool, len(recorded))
	for _, ref := range recorded {
		listed[ref] = true
	}
	for _, item := range p.apply {
		safe := listed[item.Ref] || item.Group == object.AdmissionGroup && item.Role == object.Patch
		if safe && written[item.Ref] != item.Hash() {
			apply = append(apply, item)
		}
	}
	drop = slices.DeleteFunc(slices.Clone(p.dropped), func(ref object.Ref) bool { return ref.Group != object.AdmissionGroup })
	return apply, drop
}

// awaitsConfiguration reports whether the file has a new admission configuration, which can't be made without the record.
func awaitsConfiguration(p objectPlan, recorded []object.Ref) bool {
	return slices.ContainsFunc(p.apply, func(item object.Item) bool {
		return item.Group == object.AdmissionGroup && item.Role != object.Patch && !slices.Contains(recorded, item.Ref)
	})
}

// blames reports whether a refusal names the policy or binding, or one of the configuration's webhooks.
func blames(refusal error, configuration *kube.Object) bool {
	var content struct {
		Webhooks []struct {
			Name string `json:"name"`
		} `json:"webhooks"`
	}
	_ = configuration.Into(&content) // A policy has no webhooks.
	for _, webhook := range content.Webhooks {
		if strings.Contains(refusal.Error(), `webhook "`+webhook.Name+`"`) {
			return true
		}
	}
	return len(content.Webhooks) == 0 && strings.Contains(refusal.Error(), "'"+configuration.Name+"'")
}

// isBlamed is false of a configuration that can't be read.
func isBlamed(ctx context.Context, client *kube.Client, ref object.Ref, refusal error) bool {
	resource, err := client.Kinds.Preferred(ref.Group, ref.Kind)
	if err != nil {
		return false
	}
	configuration, _ := client.Get(ctx, resource, "", ref.Name, kube.Whole)
	return configuration != nil && blames(refusal, configuration)
}

// convergeUnrecorded carries out planUnrecorded.
func (x *executor) convergeUnrecorded(ctx context.Context, refusal error) {
	var recorded []object.Ref
	for _, e := range x.facts.objects.recorded {
		recorded = append(recorded, e.Ref)
	}
	apply, drop := planUnrecorded(x.plan.objects, recorded, x.learnt.unrecorded)
	if awaitsConfiguration(x.plan.objects, recorded) {
		// What is dropped may have been renamed, so it stays in force unless it is what refuses the record.
		drop = slices.DeleteFunc(drop, func(ref object.Ref) bool { return !isBlamed(ctx, x.loop.deps.Client, ref, refusal) })
	}
	// The configurations go first, as each other write may wait for the dead webhook's timeout.
	configurations := slices.DeleteFunc(slices.Clone(apply), func(item object.Item) bool { return item.Group != object.AdmissionGroup })
	if len(drop) > 0 {
		x.plan.objects.dropped = drop
		x.prune(ctx, writeResult{unrecorded: true})
	}
	x.writeUnrecorded(ctx, configurations)
	if x.result.Changes() == "" {
		x.writeUnrecorded(ctx, slices.DeleteFunc(apply, func(item object.Item) bool { return item.Group == object.AdmissionGroup }))
	}
	if changes := x.result.Changes(); changes != "" {
		x.loop.deps.Reporter.Info(x.record.Subject, changes+", although admission refuses the file's record")
		x.loop.queue.AddSoon(x.facts.name, time.Second)
	}
}

func (x *executor) writeUnrecorded(ctx context.Context, items []object.Item) {
	written := map[object.Ref]string{}
	maps.Copy(written, x.learnt.unrecorded)
	for i, outcome := range x.applier.write(ctx, items) {
		// A write that failed may have happened.
		written[items[i].Ref] = ""
		if outcome.Done() {
			written[items[i].Ref] = items[i].Hash()
			x.result.Add(outcome)
		}
	}
	x.learnt.unrecorded = written
}
