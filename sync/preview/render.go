package preview

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
)

// RenderOptions say what Render gives.
type RenderOptions struct {
	// Charts puts the objects of its chart after each HelmChart.
	Charts bool
	// ShowSecrets leaves decrypted values as they are.
	ShowSecrets bool
}

// Document is one object, as YAML.
type Document struct {
	// Origin is its file and line, or its template and release.
	Origin string
	YAML   []byte
	// Masked says that decrypted values have been taken out of it.
	Masked bool
}

// Render returns the objects of the sources in the order of their files. The
// faults that are no warnings mean that some are missing, or in two files.
func (o *Offline) Render(ctx context.Context, options RenderOptions) ([]Document, []snapshot.Fault, error) {
	o, done := o.withCache()
	defer done()
	s := o.survey()
	faults := slices.Concat(s.whole.Faults, validate.Snapshot(s.whole))
	for _, file := range s.whole.Files {
		faults = append(faults, faultsOf(file)...)
	}
	var expansions map[*stated]expansion
	if options.Charts {
		expansions = s.expand(ctx)
	}
	var documents []Document
	m := redact.New(s.decrypted...)
	for _, stated := range s.objects {
		origin := s.name(stated.source, stated.file.Path)
		if stated.line > 0 {
			origin += fmt.Sprintf(":%d", stated.line)
		}
		next, err := document(stated.Wanted, origin, m, !options.ShowSecrets && len(stated.file.Secrets) > 0)
		if err != nil {
			return nil, nil, err
		}
		documents = append(documents, next)

		e, expanded := expansions[stated]
		if !expanded {
			continue
		}
		faults = append(faults, s.chartFaults(ctx, stated, e)...)
		if e.err != nil {
			faults[len(faults)-1].Warning = false // Its objects are missing all the same.
		}
		mask := !options.ShowSecrets && s.isSealed(stated, e)
		for _, w := range e.Objects {
			next, err = document(w, w.Where+", of HelmChart "+stated.Key().String(), m, mask)
			if err != nil {
				return nil, nil, err
			}
			documents = append(documents, next)
		}
	}
	return documents, s.finish(faults), context.Cause(ctx)
}

// isSealed reports whether any of a chart's values come from an encrypted file.
func (s *survey) isSealed(chart *stated, e expansion) bool {
	for _, origin := range e.Origins {
		if o, _ := s.layer(chart, origin); o != nil && len(o.file.Secrets) > 0 {
			return true
		}
	}
	return len(chart.file.Secrets) > 0
}

func document(w object.Wanted, origin string, m *redact.Redactor, mask bool) (Document, error) {
	d := Document{Origin: origin}
	var err error
	if mask {
		tree := treeOf(w.JSON)
		shown := rewrite(tree, nil, comparison{all: m, declared: m, hides: hiddenIn(w.Ref)}.leaf)
		d.Masked = !reflect.DeepEqual(shown, tree)
		d.YAML, err = kube.MarshalYAML(shown)
	} else {
		d.YAML, err = yaml.JSONToYAML(kube.EscapeForYAML(w.JSON))
	}
	if err != nil {
		return d, fmt.Errorf("%s: %w", origin, err)
	}
	return d, nil
}
