package preview

import (
	"context"
	"slices"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/api"
)

// Bundle is what a site with no internet needs for its sources.
type Bundle struct {
	Charts []BundledChart `json:"charts"`
	// Images are those of the charts and of the files' own objects, sorted.
	Images []string `json:"images"`
	// Findings are why either list may be incomplete.
	Findings []snapshot.Fault `json:"findings"`
}

// BundledChart is the chart of one HelmChart.
type BundledChart struct {
	HelmChart string `json:"helmChart"`
	Name      string `json:"name"`
	Version   string `json:"version"`
	Digest    string `json:"digest"`
}

// Bundle fetches every chart that the sources name into the store's static
// directory. Credentials that they lack are read from cluster, unless it is nil.
func (o *Offline) Bundle(ctx context.Context, cluster *kube.Client) (Bundle, error) {
	o, done := o.withCache()
	defer done()
	s := o.survey()
	b := Bundle{Charts: []BundledChart{}, Images: []string{}, Findings: append([]snapshot.Fault{}, s.whole.Faults...)}
	for _, file := range s.whole.Files {
		b.Findings = append(b.Findings, slices.DeleteFunc(slices.Clone(file.Faults), func(f snapshot.Fault) bool { return f.Warning })...)
	}
	failed := s.fetchInto(ctx, &b, cluster)
	expansions := s.expand(ctx)
	for _, o := range s.objects {
		b.addImages(o.Wanted)
		result, isChart := expansions[o]
		if !isChart || failed[o] {
			continue
		}
		s.decrypted = append(s.decrypted, result.Secrets...)
		b.addImages(result.Objects...)
		if result.err != nil {
			cause := "its images are not listed, as it doesn't render: " + result.err.Error()
			b.Findings = append(b.Findings, s.at(o, snapshot.Fault{Cause: cause, Hint: result.apiHint()}))
		}
		for _, secret := range result.Lacking {
			b.Findings = append(b.Findings, s.at(o, snapshot.Fault{Warning: true, Cause: "Secret " + secret.Name + " is not in the source",
				Hint: "if its values change an image, add that to the list"}, "spec", "valuesSecrets"))
		}
	}
	slices.Sort(b.Images)
	b.Images, b.Findings = slices.Compact(b.Images), s.finish(b.Findings)
	return b, context.Cause(ctx)
}

func (b *Bundle) addImages(objects ...object.Wanted) {
	for _, w := range objects {
		// What these call an image is a value, which the chart completes.
		if !api.IsHelmKind(w.Ref) {
			b.Images = append(b.Images, render.Images(string(w.JSON))...)
		}
	}
}

// fetchInto returns the HelmCharts whose charts could not be had.
func (s *survey) fetchInto(ctx context.Context, b *Bundle, cluster *kube.Client) map[*stated]bool {
	expander, helmCharts := s.expander()
	found, errs := make([]BundledChart, len(helmCharts)), make([]error, len(helmCharts))
	object.Parallel(len(helmCharts), func(i int) {
		archive, err := expander.Bundle(ctx, helmCharts[i].Ref, cluster)
		errs[i] = err
		if archive != nil {
			found[i] = BundledChart{HelmChart: helmCharts[i].Key().String(), Name: archive.Name, Version: archive.Version, Digest: archive.Digest}
		}
	})
	failed := map[*stated]bool{}
	for i, o := range helmCharts {
		failed[o] = errs[i] != nil
		if failed[o] {
			b.Findings = append(b.Findings, s.at(o, snapshot.Fault{Cause: errs[i].Error()}, "spec", "chart"))
		} else if found[i].Name != "" {
			b.Charts = append(b.Charts, found[i])
		}
	}
	return failed
}
