package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// applicationSet is the spec of Argo CD's ApplicationSet.
type applicationSet struct {
	GoTemplate        bool
	GoTemplateOptions []string
	Generators        []setGenerator
	Template          map[string]any
	TemplatePatch     string
}

// setGenerator has the kinds of generator that need neither a cluster nor a network.
type setGenerator struct {
	Selector *struct{}
	List     *struct {
		Elements     []map[string]any
		ElementsYaml string
		Template     *struct{}
	}
	Git *struct {
		RepoURL, Revision, PathParamPrefix string
		Directories                        []directoryRule
		Values, Template                   *struct{}
	}
}

type directoryRule struct {
	Path    string
	Exclude bool
}

var (
	parameterTag = regexp.MustCompile(`\{\{([^{}]*)\}\}`)
	notInName    = regexp.MustCompile(`[^-a-z0-9.]`)

	errGenerator = errors.New("only a plain list, or directories of the input, can be generated from")
)

// buildApplicationSet gives the Applications that the set's controller would make.
func (c *cluster) buildApplicationSet(o *object) []*object {
	lose := func(err error, field string) {
		c.lose(o, "it is not converted: "+err.Error(), "save what argocd appset generate prints for it, and convert that", "spec", field)
	}
	var set applicationSet
	if err := o.decodeSpec(&set); err != nil {
		lose(err, "template")
		return nil
	}
	if set.TemplatePatch != "" {
		lose(errors.New("it has a templatePatch"), "templatePatch")
		return nil
	}
	var apps []*object
	for _, generator := range set.Generators {
		all, err := c.parametersOf(o, generator, set.GoTemplate)
		if err != nil {
			lose(err, "generators")
		}
		for _, parameters := range all {
			filled, err := set.fill(set.Template, parameters)
			if err != nil {
				lose(err, "template")
				continue
			}
			app := &object{file: o.file, madeBy: o}
			app.Object, _ = filled.(map[string]any)
			app.SetAPIVersion(o.GetAPIVersion())
			app.SetKind("Application")
			app.SetNamespace(o.GetNamespace())
			apps = append(apps, app)
		}
	}
	return apps
}

// parametersOf gives one set of parameters for each Application.
func (c *cluster) parametersOf(o *object, g setGenerator, nested bool) (all []map[string]any, err error) {
	git := g.Git
	switch {
	case g.Selector != nil:
		return nil, errGenerator
	case g.List != nil && g.List.ElementsYaml == "" && g.List.Template == nil:
		return g.List.Elements, nil
	case git == nil || len(git.Directories) == 0 || git.PathParamPrefix != "" || git.Values != nil || git.Template != nil,
		!c.isOwnRepository(o, applicationSource{RepoURL: git.RepoURL, TargetRevision: git.Revision}):
		return nil, errGenerator
	}
	err = fs.WalkDir(c.repo.files.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir() || name == ".":
			return err
		case strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case selects(git.Directories, name):
			all = append(all, directoryParameters(name, nested))
		}
		return nil
	})
	return all, err
}

// selects lets an exclusion win wherever it stands, as Argo CD does.
func selects(rules []directoryRule, dir string) (included bool) {
	for _, rule := range rules {
		fits, _ := path.Match(rule.Path, dir) // A bad pattern matches nothing.
		if fits && rule.Exclude {
			return false
		}
		included = included || fits
	}
	return included
}

func directoryParameters(dir string, nested bool) map[string]any {
	base, segments := path.Base(dir), strings.Split(dir, "/")
	if nested {
		return map[string]any{"path": map[string]any{"path": dir, "basename": base, "basenameNormalized": normalized(base), "segments": segments}}
	}
	parameters := map[string]any{"path": dir, "path.basename": base, "path.basenameNormalized": normalized(base)}
	for i, segment := range segments {
		parameters[fmt.Sprintf("path[%d]", i)] = segment
	}
	return parameters
}

func normalized(name string) string {
	return strings.Trim(fmt.Sprintf("%.253s", notInName.ReplaceAllString(strings.ToLower(name), "-")), "-.")
}

// fill gives a copy of a part of the template, with the parameters in its keys and strings.
func (set *applicationSet) fill(value any, parameters map[string]any) (any, error) {
	switch v := value.(type) {
	case string:
		return set.fillText(v, parameters)
	case []any:
		filled := make([]any, len(v))
		for i := range v {
			item, err := set.fill(v[i], parameters)
			if err != nil {
				return nil, err
			}
			filled[i] = item
		}
		return filled, nil
	case map[string]any:
		filled := make(map[string]any, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			name, keyErr := set.fillText(key, parameters)
			item, err := set.fill(v[key], parameters)
			if err := errors.Join(keyErr, err); err != nil {
				return nil, err
			}
			filled[name] = item
		}
		return filled, nil
	}
	return value, nil
}

func (set *applicationSet) fillText(text string, parameters map[string]any) (string, error) {
	if !set.GoTemplate {
		return parameterTag.ReplaceAllStringFunc(text, func(tag string) string {
			name := strings.TrimSpace(strings.Trim(tag, "{}"))
			value, found := parameters[name].(string)
			if key, isValue := strings.CutPrefix(name, "values."); isValue && !found {
				values, _ := parameters["values"].(map[string]any)
				value, found = values[key].(string)
			}
			if !found {
				return tag
			}
			return value
		}), nil
	}
	// The hermetic functions read neither the environment nor the network.
	parser := template.New("").Funcs(sprig.HermeticTxtFuncMap()).Funcs(template.FuncMap{"normalize": normalized})
	if slices.Contains(set.GoTemplateOptions, "missingkey=error") {
		parser.Option("missingkey=error")
	}
	parsed, err := parser.Parse(text)
	if err != nil {
		return "", err
	}
	var filled strings.Builder
	err = parsed.Execute(&filled, parameters)
	return filled.String(), err
}

// uses gives the paths in repositories that the set names before anything is generated.
func (set *applicationSet) uses(o *object) (uses []sourceUse) {
	add := func(address, name string) {
		if fixed := strings.IndexAny(name, "*?[{"); fixed >= 0 {
			name = path.Dir(name[:fixed])
		}
		uses = append(uses, argoUse(o, applicationSource{RepoURL: address}, name))
	}
	for _, generator := range set.Generators {
		if generator.Git != nil && len(generator.Git.Directories) > 0 {
			add(generator.Git.RepoURL, generator.Git.Directories[0].Path)
		}
	}
	var app application
	stated := &object{}
	stated.Object = set.Template
	_ = stated.decodeSpec(&app) // What can't be read is reported for each Application.
	for _, source := range app.sources() {
		if source.Chart == "" {
			add(source.RepoURL, source.Path)
		}
	}
	return uses
}
