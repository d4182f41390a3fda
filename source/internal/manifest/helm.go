package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/spelling"
)

// The names of k3s's chart API.
const (
	HelmGroup  = "helm.cattle.io"
	ChartKind  = "HelmChart"
	ConfigKind = "HelmChartConfig"

	oldHelmGroup = "k3s.cattle.io"
)

// specField describes a field of a HelmChart's spec.
type specField struct {
	// kind is Null for a field that has a check of its own, or takes anything.
	kind     document.Kind
	inConfig bool
	// keys are the fields of a map, and choices the values of a string.
	keys, choices []string
}

var (
	reference  = specField{kind: document.Map, keys: []string{"name"}}
	specFields = map[string]specField{
		"authPassCredentials":   {kind: document.Bool},
		"authSecret":            reference,
		"backOffLimit":          {kind: document.Number},
		"bootstrap":             {kind: document.Bool},
		"chart":                 {kind: document.String},
		"chartContent":          {kind: document.String},
		"createNamespace":       {kind: document.Bool},
		"dockerRegistrySecret":  reference,
		"driver":                {kind: document.String, choices: []string{"secret", "configmap"}},
		"failurePolicy":         {kind: document.String, inConfig: true, choices: []string{"reinstall", "abort", "retry"}},
		"forceConflicts":        {kind: document.Bool, inConfig: true},
		"helmVersion":           {kind: document.String},
		"insecureSkipTLSVerify": {kind: document.Bool},
		"jobImage":              {kind: document.String},
		"plainHTTP":             {kind: document.Bool},
		"podSecurityContext":    {kind: document.Map},
		"repo":                  {kind: document.String},
		"repoCA":                {kind: document.String},
		"repoCAConfigMap":       reference,
		"securityContext":       {kind: document.Map},
		"serverSide":            {kind: document.String, inConfig: true, choices: []string{"true", "false", "auto"}},
		"set":                   {kind: document.Map},
		"takeOwnership":         {kind: document.Bool},
		"targetNamespace":       {kind: document.String},
		"timeout":               {kind: document.String},
		"values":                {kind: document.Map, inConfig: true},
		"valuesContent":         {inConfig: true},
		"valuesSecrets":         {kind: document.List, inConfig: true},
		"version":               {kind: document.String},
	}
	specNames = slices.Sorted(maps.Keys(specFields))

	// otherNames are what other tools call the same things.
	otherNames = map[string]string{
		"namespace": "targetNamespace", "repository": "repo", "repoURL": "repo", "url": "repo",
		"chartName": "chart", "chartVersion": "version", "targetRevision": "version", "valuesFrom": "valuesSecrets",
	}
)

func isHelm(v *document.Value) bool {
	kind, group := v.Get("kind").Str(), Group(v.Get("apiVersion").Str())
	return (kind == ChartKind || kind == ConfigKind) && (group == HelmGroup || group == oldHelmGroup)
}

// checkHelm checks a HelmChart or HelmChartConfig. What the cluster would drop
// in silence is a warning; what can't work is an error.
func (p *parser) checkHelm(v *document.Value) {
	kind, spec := v.Get("kind").Str(), v.Get("spec")
	if version := v.Get("apiVersion"); Group(version.Text) == oldHelmGroup {
		p.add(version.Warning("write apiVersion: helm.cattle.io/v1", "%s is no longer served from k3s.cattle.io", kind))
	}
	for _, field := range v.Children {
		if slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, field.Key) {
			continue
		}
		hint := "remove it, or move it to where it belongs"
		if _, inSpec := specFields[field.Key]; inSpec {
			hint = "indent it below spec"
		} else if near := spelling.Nearest(field.Key, []string{"spec"}); near != "" {
			hint = "write spec"
		}
		p.add(field.KeyAt.Warning(hint, "%.80q is not a field of a %s, and is ignored", field.Key, kind))
	}
	if !spec.Unset() && spec.Kind != document.Map {
		p.add(spec.Fault("write its fields indented below it", "spec is %s, not a map", spec.Kind))
		return
	}
	for _, field := range spec.All() {
		p.checkSpecField(kind, field)
	}
	p.chartValues = document.Size{}
	p.checkChartValues(spec.Get("values"), v.Position)
	p.checkValuesContent(spec.Get("valuesContent"))
	p.checkValuesSecrets(spec.Get("valuesSecrets"))
	if kind == ChartKind {
		p.checkChartSource(v, spec)
		p.checkSet(spec.Get("set"))
	}
}

func (p *parser) checkSpecField(kind string, field document.Child) {
	name := "spec." + field.Key
	want, known := specFields[field.Key]
	switch {
	case !known:
		p.add(field.KeyAt.Warning(unknownFieldHint(kind, field.Key),
			"%.80s is not a field of a %s, and is ignored", strings.Trim(strconv.Quote(name), `"`), kind))
	case kind == ConfigKind && !want.inConfig:
		hint := "move it to the HelmChart"
		if field.Key == "set" {
			hint = "write these values in spec.valuesContent"
		}
		p.add(field.KeyAt.Warning(hint, "%s belongs to a HelmChart, and is ignored in a HelmChartConfig", name))
	case field.Kind == document.Null || want.kind == document.Null:
	case field.Key != "repoCA" && field.Key != "chartContent" && !p.checkRendered(name, &field.Value, withoutAPIHost(field)):
	case field.Kind != want.kind:
		p.add(field.Fault(kindHint(field, want), "%s is %s, not %s", name, field.Kind, want.kind))
	case want.choices != nil && field.Text != "" && !slices.Contains(want.choices, field.Text):
		p.add(field.Fault("use one of "+strings.Join(want.choices, ", "), "%s has an unknown value", name))
	case field.Key == "timeout":
		if _, err := time.ParseDuration(field.Text); err != nil {
			p.add(field.Fault(`write it like "300s" or "10m"`, "spec.timeout is not a duration"))
		}
	case want.keys != nil:
		p.checkKeys(name, &field.Value, want.keys)
	}
}

// withoutAPIHost drops the one variable that is filled in, from the fields that take it.
func withoutAPIHost(field document.Child) string {
	if field.Key == "chart" || field.Key == "repo" {
		return strings.ReplaceAll(field.Str(), "%{KUBERNETES_API}%", "")
	}
	return field.Str()
}

func unknownFieldHint(kind, key string) string {
	near := otherNames[key]
	if near == "" {
		near = spelling.Nearest(key, specNames)
	}
	switch {
	case key == "name" || key == "releaseName":
		return "remove it, since the release takes metadata.name"
	case near != "" && (kind == ChartKind || specFields[near].inConfig):
		return "did you mean spec." + near
	}
	return "if it is a value for the chart, move it into spec.valuesContent"
}

func kindHint(field document.Child, want specField) string {
	switch {
	case field.Key == "timeout":
		return `write it like "300s" or "10m"`
	case field.Key == "values" && field.Kind == document.String:
		return `remove the "|", or name the field valuesContent`
	case want.kind == document.String && field.Kind != document.Map && field.Kind != document.List:
		return "put it in quotes"
	case want.kind == document.Bool:
		return "write true or false, with no quotes"
	case want.keys != nil:
		return `write "name: ..." indented below it`
	}
	return "write it as " + want.kind.String()
}

func (p *parser) checkKeys(name string, v *document.Value, known []string) {
	for _, field := range v.Children {
		if slices.Contains(known, field.Key) {
			continue
		}
		hint := "its fields are " + strings.Join(known, ", ")
		if field.Key == "namespace" {
			hint = "remove it, and keep what it names in this object's namespace"
		}
		p.add(field.KeyAt.Warning(hint, "%.80q is not a field of %s, and is ignored", field.Key, name))
	}
}

func (p *parser) checkChartSource(v, spec *document.Value) {
	chart, repo := spec.Get("chart"), spec.Get("repo")
	switch {
	case spec.Get("chartContent").Str() != "":
	case chart.Unset() || chart.Is(document.String) && chart.Text == "":
		p.add(v.Warning("set spec.chart or spec.chartContent", "the HelmChart names no chart, so nothing is installed"))
	case repo.Str() != "" && strings.Contains(chart.Str(), "://"):
		p.add(repo.Fault("remove spec.repo, or give only the chart's name in spec.chart", "spec.repo can't be combined with a URL in spec.chart"))
	}
}

func (p *parser) checkSet(set *document.Value) {
	if !set.Is(document.Map) {
		return
	}
	for _, entry := range set.Children {
		name := fmt.Sprintf("spec.set %.80q", entry.Key)
		switch entry.Kind {
		case document.String:
		case document.Null:
			p.add(entry.KeyAt.Warning(`write "null" in quotes to remove a default, or "" for an empty string`,
				"%s has no value, and is ignored", name))
		case document.Bool:
			p.add(entry.Fault("put it in quotes; the chart still gets a boolean",
				"%s is a bare boolean, but set takes only strings and integers", name))
		case document.Number:
			if _, err := strconv.ParseInt(entry.Text, 10, 32); err != nil {
				p.add(entry.Fault("move it to spec.valuesContent, or put it in quotes to pass a string",
					"%s is a number that is not a 32-bit integer", name))
			}
		default:
			p.add(entry.KeyAt.Fault(`move it to spec.valuesContent, or write one "a.b.c" key for each value`,
				"%s is %s, but set takes only strings and integers", name, entry.Kind))
		}
	}
}

func (p *parser) checkValuesSecrets(list *document.Value) {
	if !list.Is(document.List) {
		return
	}
	for _, entry := range list.Children {
		keys := entry.Get("keys")
		switch {
		case entry.Kind != document.Map:
			p.add(entry.Fault("give it a name and a list of keys", "an entry of spec.valuesSecrets is %s, not a map", entry.Kind))
			continue
		case !keys.Unset() && keys.Kind != document.List:
			p.add(keys.Fault(`write it like "keys: [values.yaml]"`, "keys in spec.valuesSecrets is %s, not a list", keys.Kind))
		case len(keys.All()) == 0:
			p.add(entry.Warning(`name the Secret's keys, like "keys: [values.yaml]"`, "an entry of spec.valuesSecrets has no keys, and is ignored"))
		}
		p.checkKeys("spec.valuesSecrets", &entry.Value, []string{"name", "keys", "ignoreUpdates"})
	}
}
