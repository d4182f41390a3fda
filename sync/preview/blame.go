package preview

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
	"keelson.io/keelson/sync/api"
)

var (
	// schemaPlace is a JSON pointer in a violation of values.schema.json, with the key that is not allowed there, if any.
	schemaPlace = regexp.MustCompile(`at '([^']*)': (?:additional properties '([^']*)')?`)
	schemaOwner = regexp.MustCompile(`the schema of chart (\S+):`)
	// templatePlace is a value in the expression at which a template failed.
	templatePlace = regexp.MustCompile(`at <[^>]*?\.Values((?:\.\w+)+)`)

	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// chartFaults words what is wrong with a HelmChart's chart and values. A failure comes last.
func (s *survey) chartFaults(ctx context.Context, chart *stated, e expansion) []snapshot.Fault {
	var faults []snapshot.Fault
	for _, secret := range e.Lacking {
		fault := snapshot.Fault{
			Warning: true,
			Cause:   "the values Secret " + secret.Name + " is not in the source, so the chart is rendered without it",
			Hint:    "add it, unless it gets to the cluster some other way",
		}
		faults = append(faults, s.at(chart, fault, "spec", "valuesSecrets"))
	}
	if e.err != nil {
		return append(faults, s.failure(ctx, chart, e))
	}
	redactor := redact.New(e.Secrets...)
	for _, warning := range e.Warnings {
		faults = append(faults, s.at(chart, snapshot.Fault{Warning: true, Cause: redactor.Message(warning)}, "spec", "chart"))
	}
	for _, path := range e.Unknown {
		fault := snapshot.Fault{
			Warning: true,
			Cause:   fmt.Sprintf("chart %s %s has no value named %s", e.Chart.Name, e.Chart.Version, path),
			Hint:    "check the spelling and the indentation",
		}
		if o, field := s.setterOf(chart, e, keysOf(path)); o != nil {
			faults = append(faults, s.atValue(o, field, keysOf(path), fault))
		} else {
			faults = append(faults, s.at(chart, fault, "spec"))
		}
	}
	return faults
}

// failure places a chart's error at the value that it names, else at the config without which there is none.
// It is only a warning where the cause may be something that the clusters have and this check lacks.
func (s *survey) failure(ctx context.Context, chart *stated, e expansion) snapshot.Fault {
	message := e.err.Error()
	fault := snapshot.Fault{Cause: redact.New(e.Secrets...).Message(message), Hint: e.apiHint(), Warning: snapshot.HoldsStandIn(message)}
	if e.Chart.Name == "" {
		return s.at(chart, fault, "spec", "chart")
	}
	fault.Warning = fault.Warning || len(e.Lacking) > 0
	for _, keys := range valuesNamedIn(message, e.Chart.Name) {
		if o, field := s.setterOf(chart, e, keys); o != nil {
			fault.Warning = fault.Warning || o.Is(kube.Secrets) && len(o.file.Encrypted) > 0 && hasStandIn(e.Values, keys)
			return s.atValue(o, field, keys, fault)
		}
	}
	switch {
	case e.Hidden:
		fault.Warning, fault.Hint = true, "its encrypted values were left out, which may be the cause"
	case e.othersUnknown && fault.Hint != "":
		fault.Warning, fault.Hint = true, "a chart that was not fetched may bring the API that it asks about; add --fetch"
	}
	if config := s.spoilingConfig(ctx, chart, e); config != nil {
		fault.Cause = "with this config, " + fault.Cause
		return s.at(config, fault, "spec")
	}
	return s.at(chart, fault, "spec", "chart")
}

// valuesNamedIn gives the paths of the values that a chart's error is about.
func valuesNamedIn(message, chart string) (paths [][]string) {
	if found := templatePlace.FindStringSubmatch(message); found != nil {
		return [][]string{strings.Split(found[1], ".")[1:]}
	}
	owner := schemaOwner.FindStringSubmatch(message)
	if owner == nil {
		return nil
	}
	for _, found := range schemaPlace.FindAllStringSubmatch(message, -1) {
		keys := strings.Split(found[1], "/")[1:]
		for i := range keys {
			keys[i] = pointerUnescaper.Replace(keys[i])
		}
		if found[2] != "" {
			keys = append(keys, found[2])
		}
		if len(keys) > 0 && owner[1] != chart {
			keys = slices.Insert(keys, 0, owner[1]) // A subchart's values are below its name.
		}
		if len(keys) > 0 {
			paths = append(paths, keys)
		}
	}
	return paths
}

func hasStandIn(values []byte, keys []string) (found bool) {
	eachText(treeOf(values), func(at []string, text string) {
		found = found || snapshot.HoldsStandIn(text) && len(at) >= len(keys) && slices.Equal(at[:len(keys)], keys)
	})
	return found
}

// spoilingConfig finds a HelmChartConfig without which the chart renders.
func (s *survey) spoilingConfig(ctx context.Context, chart *stated, e expansion) *stated {
	for _, o := range s.objects {
		if !o.Is(api.HelmChartConfigs) || api.ChartOf(o.Key(), o.Annotations) != chart.Key() {
			continue
		}
		without := e.expander
		without.Objects = maps.Clone(without.Objects)
		delete(without.Objects, o.Ref)
		if _, err := without.Expand(ctx, chart.Ref); err == nil {
			return o
		}
	}
	return nil
}

// keysOf splits a value's dotted path.
func keysOf(path string) []string {
	keys := strings.Split(strings.ReplaceAll(path, `\.`, "\x00"), ".")
	for i := range keys {
		keys[i] = strings.ReplaceAll(keys[i], "\x00", ".")
	}
	return keys
}

// setterOf finds the object, and its field, that gives a value, a part of it, or a list that it is in.
func (s *survey) setterOf(chart *stated, e expansion, keys []string) (*stated, []string) {
	for _, path := range slices.Sorted(maps.Keys(e.Origins)) {
		leaf := keysOf(path)
		if n := min(len(leaf), len(keys)); !slices.Equal(leaf[:n], keys[:n]) {
			continue
		}
		if o, field := s.layer(chart, e.Origins[path]); o != nil {
			return o, field
		}
	}
	return nil, nil
}

// layer finds what an origin names: "Kind name field", or "Secret name key file".
func (s *survey) layer(chart *stated, origin string) (*stated, []string) {
	words := strings.Fields(origin)
	if len(words) < 3 {
		return nil, nil
	}
	ref := object.Ref{Kind: words[0], Namespace: chart.Namespace, Name: words[1]}
	if ref.Is(kube.Secrets) {
		return s.byRef[ref], []string{"stringData", words[len(words)-1]}
	}
	ref.Group = api.HelmCharts.Group
	return s.byRef[ref], []string{"spec", words[2]}
}

// atValue places a fault at a value in a field of an object, or in the values file that was merged into that field.
func (s *survey) atValue(o *stated, field, keys []string, fault snapshot.Fault) snapshot.Fault {
	files := validate.ValuesFiles(o.file.Path, o.Annotations)
	if len(files) > 0 && field[1] == "valuesContent" && !s.text(o.source, o.file.Path).Sets(o.line, keys...) {
		for _, path := range slices.Backward(files) {
			if line, column, found := s.text(o.source, path).LocateValue(keys...); found {
				fault.File, fault.Line, fault.Column = s.name(o.source, path), line, column
				return fault
			}
		}
	}
	return s.at(o, fault, slices.Concat(field, keys)...)
}
