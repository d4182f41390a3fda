package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
)

// editedValues holds, for each chart whose edit is measured, a value that changes one workload.
var editedValues = map[string]string{"cilium": "operator.podAnnotations.edit", "prometheus": "server.podAnnotations.edit"}

const editRounds = 5

// rendererIdleTime outlasts the daemon's renderers, since a person's edit finds none waiting.
const rendererIdleTime = 11 * time.Second

func benchRealEdits(b *bench) {
	charts := slices.DeleteFunc(b.realCharts(), func(c realChart) bool { return editedValues[c.name] == "" })
	if len(charts) == 0 {
		check(fmt.Errorf("%s holds neither cilium nor prometheus", b.charts))
	}
	for _, c := range charts {
		upgrades, diffs, written := b.ownCluster().editByKeelson(c)
		helmUpgrades, helmDiffs := b.ownCluster().editByHelm(c)
		work := "one value edited in " + c.name
		fasterRow(work, "`helm upgrade`", 5, upgrades, helmUpgrades)
		row(work, "only changed objects written", len(written) > 0, "%s", strings.Join(written, ", "))
		fasterRow("`diff` of that edit", "`helm template` piped into `kubectl diff --server-side`", 3, diffs, helmDiffs)
	}
}

// editByKeelson times a daemon's upgrades and then diffs, and names what the upgrades wrote beside records.
func (s *instance) editByKeelson(c realChart) (upgrades, diffs series, written []string) {
	edit := func(round int) { s.writeRealChart(c, fmt.Sprintf("%s: v%d", editedValues[c.name], round)) }
	user := must(s.cluster.User("keelson"))
	s.kubeconfig = user.Kubeconfig
	edit(0)
	daemon := s.run()
	daemon.done.Store(true)
	s.awaitApplied("releases", 1)
	s.sleep(digestTime)
	before := len(must(s.cluster.Requests(user.Name)))
	await := s.watch("/api/v1/namespaces/" + c.name + "/secrets?labelSelector=status=deployed")
	for round := 1; round <= editRounds; round++ {
		s.sleep(rendererIdleTime)
		upgrades.add(timed(func() {
			edit(round)
			await(func(o stored) bool { return o.Metadata.Labels["version"] == fmt.Sprint(round+1) })
		}))
	}
	s.sleep(settleTime)
	daemon.stop()
	written = objectsWritten(must(s.cluster.Requests(user.Name))[before:])
	edit(editRounds + 1)
	for range editRounds {
		diffs.add(s.execDiffering(s.keelson, "diff").took)
	}
	return upgrades, diffs, written
}

// objectsWritten leaves out Keelson's and Helm's records, events and the HelmChart.
func objectsWritten(requests []throwaway.Request) (names []string) {
	for _, r := range requests {
		isRecord := slices.Contains([]string{"manifests", "releases", "sources", "helmcharts", "events", "leases"}, r.Resource) ||
			r.Resource == "secrets" && (r.Name == "" || strings.HasPrefix(r.Name, "sh.helm.release."))
		if r.IsWrite() && !isRecord {
			names = append(names, r.Resource+"/"+r.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *instance) editByHelm(c realChart) (upgrades, diffs series) {
	helm := s.tool(toolbox.Helm3)
	edited := func(verb string, round int) []string {
		return s.helmArguments(verb, c, "--set", fmt.Sprintf("%s=v%d", editedValues[c.name], round))
	}
	s.helmInstall(c)
	s.sleep(digestTime)
	for round := 1; round <= editRounds; round++ {
		s.sleep(settleTime)
		upgrades.add(s.exec(helm, edited("upgrade", round)...).took)
	}
	const pipe = `kubectl=$1 && shift && "$@" | "$kubectl" diff --server-side --force-conflicts --filename -`
	arguments := append([]string{"-c", pipe, "sh", s.tool(toolbox.Kubectl), helm}, edited("template", editRounds+1)...)
	for range editRounds {
		diffs.add(s.execDiffering("sh", append(arguments, "--kube-version", toolbox.KubernetesVersion)...).took)
	}
	return upgrades, diffs
}
