package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/deploy/toolbox"
)

// realChart is one tarball of the folder that -charts names.
type realChart struct {
	// name serves as the release's name and as its namespace.
	name, tarball string
	// values is the content of NAME.values.yaml beside the tarball, if there is one.
	values string
}

var versionSuffix = regexp.MustCompile(`-v?\d+\.\d+\.\d+.*\.tgz$`)

// realCharts copies the charts to the static directory. It lists them in an order
// in which helm can install them: those that only bring CRDs come first.
func (b *bench) realCharts() (charts []realChart) {
	for _, tarball := range must(filepath.Glob(filepath.Join(b.charts, "*.tgz"))) {
		c := realChart{
			name:    versionSuffix.ReplaceAllString(filepath.Base(tarball), ""),
			tarball: filepath.Join(b.dir, "static", "charts", filepath.Base(tarball)),
		}
		write(c.tarball, string(must(os.ReadFile(tarball))))
		values, err := os.ReadFile(filepath.Join(b.charts, c.name+".values.yaml"))
		if !errors.Is(err, os.ErrNotExist) {
			c.values = string(must(values, err))
		}
		if strings.HasSuffix(c.name, "-crd") || strings.HasSuffix(c.name, "-crds") {
			charts = slices.Insert(charts, 0, c)
		} else {
			charts = append(charts, c)
		}
	}
	if len(charts) == 0 {
		check(fmt.Errorf("%q holds no chart; give -charts a folder of tarballs", b.charts))
	}
	return charts
}

// ownCluster gives an instance a control plane to itself, as real charts have cluster-wide objects.
// It gets the same name each time, so that writes recorded on one cluster fit the next.
func (b *bench) ownCluster() *instance {
	b.instances = 0
	b.start()
	check(os.RemoveAll(filepath.Join(b.dir, instanceName(b.instances+1))))
	return b.newInstance()
}

// writeRealChart states the chart, with its hooks off and one more value if set is not empty.
func (s *instance) writeRealChart(c realChart, set string) {
	write(s.path("manifests", c.name+".yaml"), fmt.Sprintf(`apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: %s, namespace: %s, annotations: {keelson.io/skip-hooks: "true"}}
spec:
  chart: https://%%{KUBERNETES_API}%%/static/charts/%s
  targetNamespace: %[1]s
  createNamespace: true
  valuesContent: %[4]q
  set: {%s}
`, c.name, s.name, filepath.Base(c.tarball), c.values, set))
}

// helmArguments names the release, its chart and its values after a verb of helm.
func (s *instance) helmArguments(verb string, c realChart, more ...string) []string {
	values := s.path(c.name + ".values.yaml")
	write(values, c.values)
	return append([]string{verb, c.name, c.tarball, "--namespace", c.name, "--values", values, "--no-hooks"}, more...)
}

func (s *instance) helmInstall(c realChart) usage {
	return s.exec(s.tool(toolbox.Helm3), s.helmArguments("install", c, "--create-namespace")...)
}

// realEndState names the deployed releases and what they made, in every namespace.
func (b *bench) realEndState() map[string]bool {
	state := map[string]bool{}
	for _, list := range []string{
		"/api/v1/secrets?labelSelector=owner=helm,status=deployed", "/api/v1/services", "/api/v1/serviceaccounts",
		"/apis/apps/v1/deployments", "/apis/apps/v1/daemonsets", "/apis/apps/v1/statefulsets",
		"/apis/rbac.authorization.k8s.io/v1/clusterroles", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
	} {
		for _, o := range b.list(list) {
			state[list+" "+o.Metadata.Name] = true
		}
	}
	return state
}

func benchRealCharts(b *bench) {
	charts := b.realCharts()
	stated := func() *instance {
		s := b.ownCluster()
		for _, c := range charts {
			s.writeRealChart(c, "")
		}
		return s
	}
	writes := recordFloor(stated())
	wanted := b.realEndState()
	compare := func(who string) {
		if got := b.realEndState(); !maps.Equal(got, wanted) {
			check(fmt.Errorf("%s ended with %d objects and releases, and the first sync with %d", who, len(got), len(wanted)))
		}
	}
	var ours, theirs, bare runs
	for round := range b.rounds {
		inTurn(round, func() {
			ours = append(ours, stated().sync())
			compare("Keelson")
		}, func() {
			bare = append(bare, writes.replay(b.ownCluster()))
			compare("the floor")
		}, func() {
			s, total := b.ownCluster(), usage{}
			for _, c := range charts {
				total = total.plus(s.helmInstall(c))
			}
			theirs = append(theirs, total)
			compare("helm")
		})
	}
	work := fmt.Sprintf("%d real charts from cold, hooks off", len(charts))
	profile(work, "Keelson", ours)
	profile(work, "the floor", bare)
	profile(work, "the peer", theirs)
	fasterRow(work, "`helm install` in turn", 4, ours.took(), theirs.took())
	withinRow(work, "the floor", 1.3, ours.took(), bare.took())
	peak := ours.peaks().median()
	row(work, "peak under 150 MB, children included", peak < 150*megabyte, "%.0f MB", peak/megabyte)
}
