package cli

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/source/dir"
	"keelson.io/keelson/source/targets"
	"keelson.io/keelson/source/tree"
	"keelson.io/keelson/sync/preview"
)

// maxNamedClusters bounds the clusters that one line names.
const maxNamedClusters = 5

func (o *offlineRun) allClustersFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&o.allClusters, "all-clusters", false,
		"cover every cluster that keelson.yaml lists, in place of --cluster-name and --cluster-label")
}

// clusterGroups has one group with no names unless all clusters are covered.
func (o *offlineRun) clusterGroups() []preview.Group {
	if o.allClusters {
		return o.groups
	}
	return []preview.Group{{Sources: o.Sources}}
}

// fleetSource is a source that is read for many clusters.
type fleetSource struct {
	name  string
	files fs.FS
	fleet *tree.Fleet
	close func()
}

// withGroups is withSources for all the listed clusters.
func (o *offlineRun) withGroups(ctx context.Context, do func(context.Context) error) error {
	o.app.ClusterName, o.app.ClusterLabels = "", nil
	var all []*fleetSource
	var names []string
	usable := true
	for _, c := range o.app.Sources() {
		s, err := o.openFleet(ctx, c)
		if err != nil {
			return fmt.Errorf("source %s: %w", c.Name, err)
		}
		defer s.close()
		listed, fault := s.fleet.Clusters() // Each snapshot has the fault too.
		all, names, usable = append(all, s), append(names, listed...), usable && fault == nil
	}
	slices.Sort(names)
	if len(names) == 0 && usable && !o.mayListNone {
		return fmt.Errorf("no cluster is listed; list them under clusters in %s, or leave out --all-clusters", targets.FileName)
	}
	var err error
	o.groups, err = groupClusters(ctx, all, slices.Compact(names))
	if err != nil {
		return err
	}
	return do(ctx)
}

func (o *offlineRun) openFleet(ctx context.Context, c config.Source) (*fleetSource, error) {
	s := &fleetSource{name: c.Name, close: func() {}}
	listed, err := o.listFiles(ctx, c, s)
	if err != nil {
		s.close()
		return nil, err
	}
	s.fleet = tree.NewFleet(listed, o.app.treeOptions(c))
	o.Store.Mount(c.Name, func() fs.FS { return s.files })
	return s, nil
}

// listFiles gives the source's tree, and sets files and close in s.
func (o *offlineRun) listFiles(ctx context.Context, c config.Source, s *fleetSource) (tree.Tree, error) {
	if c.Dir != "" {
		path, err := filepath.Abs(c.Dir)
		if err != nil {
			return tree.Tree{}, err
		}
		s.files = os.DirFS(path)
		return dir.New(dir.Options{Path: path, Log: o.app.logs.Logger}).Tree(ctx)
	}
	repo, err := o.app.openRepo(c, "")
	if err != nil {
		return tree.Tree{}, err
	}
	s.close = func() { _ = repo.Close() } // It only removes a cache.
	head, err := repo.Head(ctx)
	if err != nil {
		return tree.Tree{}, err
	}
	s.files = head.Files()
	return head.Tree()
}

// groupClusters joins the clusters that get the same snapshots.
func groupClusters(ctx context.Context, all []*fleetSource, names []string) (groups []preview.Group, err error) {
	read := func(cluster string) (sources []preview.Source, err error) {
		for _, s := range all {
			built, err := s.fleet.Snapshot(ctx, cluster)
			if err != nil {
				return nil, sourceError(ctx, s.name, err)
			}
			sources = append(sources, preview.Source{Name: s.name, Files: s.files, Snapshot: built})
		}
		return sources, nil
	}
	joined, err := tree.GroupClusters(names, read, func(a, b []preview.Source) bool {
		return slices.EqualFunc(a, b, func(a, b preview.Source) bool { return a.Snapshot == b.Snapshot })
	})
	for _, g := range joined {
		groups = append(groups, preview.Group{Sources: g.Same, Clusters: g.Clusters})
	}
	return groups, err
}

// fleetFindingLine is findingLine with the clusters that are hit, out of a total.
func fleetFindingLine(finding preview.Finding, total int) string {
	line, hit := findingLine(finding.Fault), finding.Clusters
	switch {
	case len(hit) == 0:
		return line
	case len(hit) == total && total > 1:
		return fmt.Sprintf("%s (on all %d clusters)", line, total)
	}
	return fmt.Sprintf("%s (on %s)", line, screen.FirstFew(hit, maxNamedClusters))
}

func statusOfFleet(findings []preview.Finding) error {
	if slices.ContainsFunc(findings, func(f preview.Finding) bool { return !f.Warning }) {
		return exitStatus(exitFinding)
	}
	return nil
}
