package release

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	helm "helm.sh/helm/v3/pkg/release"

	"keelson.io/keelson/apply/kube"
)

// ChartFiles rebuilds, by path, the files of the chart that a revision holds.
func (s *Store) ChartFiles(ctx context.Context, revision int) (map[string][]byte, error) {
	rec, err := s.load(ctx, revision)
	if err != nil {
		return nil, err
	}
	var stored chart.Chart
	if json.Unmarshal(rec.fields["chart"], &stored) != nil || stored.Metadata == nil {
		return nil, errors.New("its record holds no chart")
	}
	if len(stored.Metadata.Dependencies) > 0 || rec.hasSubcharts(stored.Metadata.Name) {
		return nil, errors.New("its record lacks the chart's subcharts")
	}
	metadata, err := kube.MarshalYAML(stored.Metadata)
	if err != nil {
		return nil, err
	}
	values, err := kube.MarshalYAML(stored.Values)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"Chart.yaml": metadata, "values.yaml": values}
	if len(stored.Schema) > 0 {
		files["values.schema.json"] = stored.Schema
	}
	for _, file := range slices.Concat(stored.Templates, stored.Files) {
		if file != nil {
			files[file.Name] = file.Data
		}
	}
	return files, nil
}

// hasSubcharts finds those that lie in charts/ with no entry in Chart.yaml.
func (r *record) hasSubcharts(name string) bool {
	prefix := name + "/charts/"
	return strings.Contains(r.manifest, "# Source: "+prefix) ||
		slices.ContainsFunc(r.hooks, func(hook *helm.Hook) bool { return strings.HasPrefix(hook.Path, prefix) })
}
