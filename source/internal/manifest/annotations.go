package manifest

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/spelling"
)

const ourDomain = "keelson.io"

// annotation describes a keelson.io annotation.
type annotation struct {
	// kinds are those on which the annotation has an effect; nil means all.
	kinds []string
	// check returns what to write in place of a value that it refuses.
	check func(value string) (hint string)
}

var (
	onCharts = []string{ChartKind}
	boolean  = oneOf("true", "false")

	annotations = map[string]annotation{
		"adopted":             {kinds: onCharts, check: positive},
		"allow-delete":        {check: boolean},
		"chart":               {kinds: []string{ConfigKind}, check: matching(objectName, "write the name of a HelmChart in the same namespace")},
		"depends-on":          {check: matching(dependencyList, "list files and HelmCharts, with commas between them")},
		"drift":               {check: oneOf("correct", "warn", "off")},
		"fields":              {},
		"file":                {},
		"helm-mode":           {kinds: onCharts, check: oneOf("job", "daemon")},
		"ignore-fields":       {},
		"keep-release":        {kinds: onCharts, check: boolean},
		"max-history":         {kinds: onCharts, check: positive},
		"patch":               {check: boolean},
		"patches":             {kinds: []string{ChartKind, ConfigKind}, check: patchList},
		"prune":               {check: func(value string) string { return boolean(strings.ToLower(value)) }},
		"ready-within":        {kinds: onCharts, check: duration},
		"retry":               {kinds: onCharts},
		"rollback-on-failure": {kinds: onCharts, check: boolean},
		"service-account":     {kinds: onCharts, check: matching(objectName, "write the name of a service account in the same namespace")},
		"skip-hooks":          {kinds: onCharts, check: boolean},
		"suspend":             {kinds: onCharts, check: boolean},
		"values-files":        {kinds: []string{ChartKind, ConfigKind}},
		"wait-for":            {check: matching(conditionName, `write a condition, such as "Ready" or "Degraded=False", or "none"`)},
	}
	annotationNames = slices.Sorted(maps.Keys(annotations))

	objectName     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`)
	conditionName  = regexp.MustCompile(`^[\w./-]+(=(?i:true|false|unknown))?$`)
	dependencyList = regexp.MustCompile(`^\s*[^\s\[\]"'-][^\[\]"]*$`)
)

func oneOf(choices ...string) func(string) string {
	return func(value string) string {
		if slices.Contains(choices, value) {
			return ""
		}
		return `use one of "` + strings.Join(choices, `", "`) + `"`
	}
}

func matching(pattern *regexp.Regexp, hint string) func(string) string {
	return func(value string) string {
		if pattern.MatchString(value) {
			return ""
		}
		return hint
	}
}

func positive(value string) string {
	if n, err := strconv.Atoi(value); err != nil || n < 1 {
		return "write a number from 1 up, in quotes"
	}
	return ""
}

func duration(value string) string {
	if d, err := time.ParseDuration(value); err != nil || d < 0 {
		return "write a time such as 90s or 10m, or 0s for no limit"
	}
	return ""
}

func patchList(value string) string {
	for doc := range document.Read([]byte(value), false) {
		if !doc.Root.Is(document.List) ||
			slices.ContainsFunc(doc.Root.Children, func(c document.Child) bool { return c.Get("patch").Str() == "" }) {
			return "write a YAML list of {target, patch}, where patch is a string"
		}
	}
	return ""
}

// checkKeelsonAnnotations warns of annotations that are meant for Keelson but would have
// no effect, or not the one intended.
func (p *parser) checkKeelsonAnnotations(v *document.Value) {
	kind, metadata := v.Get("kind").Str(), v.Get("metadata")
	for _, entry := range metadata.Get("annotations").All() {
		domain, name, _ := strings.Cut(entry.Key, "/")
		if domain != ourDomain && !isNearDomain(domain) {
			continue
		}
		known, isKnown := annotations[name]
		switch near := spelling.Nearest(name, annotationNames); {
		case (!isKnown || domain != ourDomain) && near != "":
			p.add(entry.KeyAt.Warning("did you mean "+ourDomain+"/"+near, "%.80q is not one of Keelson's annotations, and has no effect", entry.Key))
		case domain != ourDomain:
		case !isKnown:
			p.add(entry.KeyAt.Warning("they are "+strings.Join(annotationNames, ", "),
				"%.80q is not one of Keelson's annotations, and has no effect", entry.Key))
		case known.kinds != nil && !slices.Contains(known.kinds, kind):
			p.add(entry.KeyAt.Warning("it is for a "+strings.Join(known.kinds, " or a "), "%s has no effect on a %.80s", entry.Key, kind))
		case known.check != nil && entry.Kind == document.String && known.check(entry.Text) != "":
			p.add(entry.Warning(known.check(entry.Text), "%s has a value that Keelson can't use", entry.Key))
		}
	}
	for _, entry := range metadata.Get("labels").All() {
		name, ours := strings.CutPrefix(entry.Key, ourDomain+"/")
		if _, isKnown := annotations[name]; ours && isKnown && name != "prune" {
			p.add(entry.KeyAt.Warning("move it to metadata.annotations", "%s has no effect as a label", entry.Key))
		}
	}
}

func isNearDomain(domain string) bool {
	first, _, _ := strings.Cut(domain, ".")
	return strings.Count(domain, ".") <= 1 && spelling.Nearest(first, []string{"keelson"}) != ""
}
