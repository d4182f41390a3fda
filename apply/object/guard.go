package object

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
)

// maxListed is how many of the things that go with an object a hold names.
const maxListed = 10

// loss is what a deletion, an update or a replacement would destroy. The zero loss is none.
type loss struct {
	why  string
	with []dependent
}

// dependent is something that would go with an object.
type dependent struct {
	// Ref is empty for what is no object, such as an address.
	Ref
	uid types.UID
	// detail is the address, or the fields that the object would lose.
	detail string
	// data says that to delete it would need a yes of its own.
	data bool
	// derived says that a controller made it, and would again.
	derived bool
	// allowed says that it bears the annotation that is a standing yes.
	allowed bool
}

func dependentOf(r kube.Resource, o *kube.Object) dependent {
	ref := RefOf(r, kube.Key{Namespace: o.Namespace, Name: o.Name})
	return dependent{Ref: ref, uid: o.UID, data: dataLoss(ref, o) != "", allowed: allowsDelete(o.Annotations)}
}

func (c dependent) label() string {
	if c.Kind == "" {
		return c.detail
	}
	return c.String()
}

// judge is the one guard: every step that would lose something goes ahead only if it returns nil.
// The caller has ruled out a standing yes.
func (a *Applier) judge(ref Ref, live *kube.Object, l loss) error {
	if l.why == "" {
		return nil
	}
	var items, listed, spared []string
	for _, c := range dataFirst(l.with) {
		if why := a.spares(ref, c); why != "" {
			spared = append(spared, c.String()+", "+why)
		}
		if c.derived {
			continue
		}
		items = append(items, string(c.uid)+c.detail)
		if !strings.Contains(l.why, c.label()+",") {
			listed = append(listed, c.label())
		}
	}
	step := Step(string(live.UID)+l.why, items...)
	approved := Covers(a.Approvals, ref.ID(), step, l.why)
	if approved && len(spared) == 0 {
		return nil
	}
	why := l.why
	if len(listed) > 0 {
		why += " (" + abridge(listed, ", ") + ")"
	}
	if len(spared) > 0 {
		why += "; even with a yes, it stays for " + abridge(spared, ", and for ")
	}
	return &HeldError{Why: why, Step: step, Approved: approved}
}

// spares says why a yes to a Namespace or a CRD is none to delete an object with it, if it isn't.
func (a *Applier) spares(container Ref, c dependent) string {
	if a.Spares == nil || c.detail != "" || !container.Is(kube.Namespaces) && !container.Is(kube.CRDs) {
		return ""
	}
	standing := c.allowed || a.Approved != nil && a.Approved(c.Ref)
	return a.Spares(c.Ref, c.data && !standing)
}

// dataFirst sorts so that the limit on a list never hides a claim behind ConfigMaps.
func dataFirst(all []dependent) []dependent {
	return slices.SortedFunc(slices.Values(all), func(a, b dependent) int {
		switch {
		case a.data && !b.data:
			return -1
		case b.data && !a.data:
			return 1
		}
		return strings.Compare(a.label(), b.label())
	})
}

func abridge(texts []string, separator string) string {
	text := strings.Join(texts[:min(len(texts), maxListed)], separator)
	if more := len(texts) - maxListed; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
