package preview

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/schema"
)

// kinds gathers the schemas of the CRDs in charts and files. A file's CRD wins, as it does in a sync.
func (s *survey) kinds(expansions map[*stated]expansion) schema.Kinds {
	checker, kinds := s.offline.Cache.checker, schema.Kinds{}
	for _, o := range s.objects {
		for _, w := range expansions[o].Objects {
			// A cluster that has another's version of something in crds/ may keep that.
			kinds.Add(checker.Define(&w), !strings.HasSuffix(w.Where, "/crds"))
		}
	}
	for _, o := range s.objects {
		if !o.isPatch() {
			kinds.Add(checker.Define(&o.Wanted), true)
		}
	}
	return kinds
}

// fieldFaults checks the files' objects. HelmCharts and their configs were checked as they were read.
func (s *survey) fieldFaults(kinds schema.Kinds) (faults []snapshot.Fault) {
	for _, o := range s.objects {
		if api.IsHelmKind(o.Ref) {
			continue
		}
		for _, p := range s.offline.Cache.checker.Check(kinds, &o.Wanted) {
			faults = append(faults, s.at(o, snapshot.Fault{Cause: p.Cause, Hint: p.Hint, Warning: !p.Certain}, p.Keys...))
		}
	}
	return faults
}

// renderedFieldFaults checks a chart's objects. A field that is merely
// ignored is never a fault, and is left out unless a value has put it there.
func (s *survey) renderedFieldFaults(kinds schema.Kinds, chart *stated, e expansion) (faults []snapshot.Fault) {
	for _, w := range e.Objects {
		for _, p := range s.offline.Cache.checker.Check(kinds, &w) {
			redactor := redact.New(e.Secrets...)
			fault := snapshot.Fault{
				Cause:   redactor.Message(fmt.Sprintf("in %s %s of %s, %s", w.Kind, w.Name, w.Where, p.Cause)),
				Hint:    p.Hint,
				Warning: !p.Certain || p.Unknown,
			}
			keys := likelyValue(treeOf(e.Values), p)
			if o, field := s.setterOf(chart, e, keys); o != nil && keys != nil {
				faults = append(faults, s.atValue(o, field, keys, fault))
			} else if !p.Unknown {
				// A stand-in for an encrypted value may be the cause, however the template has changed it.
				fault.Warning = fault.Warning || len(e.Lacking) > 0 || e.Hidden || snapshot.HoldsStandIn(string(e.Values))
				fault.Hint = "check the values that this template uses"
				faults = append(faults, s.at(chart, fault, "spec", "chart"))
			}
		}
	}
	return faults
}

// likelyValue gives the path of the value that a template has copied into a faulty field, or nil. It is the one
// that equals the field and whose path ends most like the field's. Of two that are equally likely, neither is taken.
func likelyValue(values any, p schema.Problem) (best []string) {
	// Values are compared as text, since a template's quotes change their type.
	most, text := -1, fmt.Sprint(p.Value)
	eachValue(values, nil, func(keys []string, value any) {
		shared := 0
		for shared < min(len(keys), len(p.Keys)) && keys[len(keys)-1-shared] == p.Keys[len(p.Keys)-1-shared] {
			shared++
		}
		switch {
		case len(keys) == 0 || p.Unknown && shared == 0 || fmt.Sprint(value) != text:
		case shared > most:
			best, most = slices.Clone(keys), shared
		case shared == most:
			best = nil
		}
	})
	return best
}

func eachValue(value any, keys []string, visit func(keys []string, value any)) {
	visit(keys, value)
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			eachValue(inner, append(keys, key), visit)
		}
	case []any:
		for i, inner := range value {
			eachValue(inner, append(keys, strconv.Itoa(i)), visit)
		}
	}
}
