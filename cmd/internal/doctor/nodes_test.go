package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) (parsed T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestAnUnschedulablePodIsBlamedOnlyIfANodeCouldTakeIt(t *testing.T) {
	const (
		well = "{metadata: {name: well}}"
		down = "{metadata: {name: down, labels: {disk: ssd}}, spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}, " +
			"status: {conditions: [{type: Ready, status: 'False', message: no network plugin}]}}"
		cordoned = "{metadata: {name: idle}, spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}}"
		full     = "{metadata: {name: full}, spec: {taints: [{key: node.kubernetes.io/disk-pressure, effect: NoSchedule}]}}"
		reserved = "{metadata: {name: gpu}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}"
		usual    = "tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}]"
	)
	for situation, row := range map[string]struct {
		nodes, spec, want string
		blamesValues      bool
	}{
		"the only node is not ready":     {down, usual, "node down is not ready: no network plugin", false},
		"the only node is cordoned":      {cordoned, "", "kubectl uncordon idle", false},
		"the only node's disk is full":   {full, "", "node full is short of disk space", false},
		"the selected node is not ready": {well + "," + down, "nodeSelector: {disk: ssd}", "kubectl describe node down", false},
		"one of two is not ready":        {well + "," + down, "", "kubectl describe node down", true},
		"the selector fits no node":      {down, "nodeSelector: {disk: none}", "add a node that fits", true},
		"the pod tolerates the state":    {down, "tolerations: [{operator: Exists}]", "add a node that fits", true},
		"a taint of the operator's":      {reserved, "", "add a node that fits", true},
		"the nodes may not be read":      {"", "", "add a node that fits", true},
	} {
		pod := parse[corev1.Pod](t, "spec: {"+row.spec+"}")
		c := parse[nodes](t, "["+row.nodes+"]").causeOfUnschedulable(&pod, "0/1 nodes.", "the values")
		if !strings.Contains(c.what+c.fix, row.want) || strings.Contains(c.fix, "the values") != row.blamesValues {
			t.Errorf("%s: got %q and %q", situation, c.what, c.fix)
		}
	}
}

func TestAWarningThatThePodHasGotPastIsNotQuoted(t *testing.T) {
	const (
		early, middle, late = "'2026-01-01T00:00:01Z'", "'2026-01-01T00:00:05Z'", "'2026-01-01T00:00:09Z'"

		noNode  = "{reason: FailedScheduling, message: no node, lastTimestamp: " + late + "}"
		mount   = "{reason: FailedMount, message: no volume, lastTimestamp: " + early + "}"
		probe   = "{reason: Unhealthy, message: probe failed, lastTimestamp: " + middle + "}"
		repeats = "{message: again, eventTime: '2026-01-01T00:00:01.000000Z', series: {lastObservedTime: '2026-01-01T00:00:09.000000Z'}}"
		placed  = "spec: {nodeName: a}"
		started = placed + ", status: {containerStatuses: [{state: {running: {startedAt: " + middle + "}}}]}"
	)
	for situation, row := range map[string]struct{ pod, events, want string }{
		"it has no node yet":           {"", noNode, "no node"},
		"it has got a node":            {placed, noNode, ""},
		"it then lacks a volume":       {placed, noNode + "," + mount, "no volume"},
		"it has started since":         {started, mount, ""},
		"its probe fails at the start": {started, mount + "," + probe, "probe failed"},
		"an older warning recurs":      {started, repeats + "," + probe, "again"},
	} {
		pod := parse[corev1.Pod](t, "{"+row.pod+"}")
		if got := newestMessage(standing(parse[[]corev1.Event](t, "["+row.events+"]"), &pod)); got != row.want {
			t.Errorf("%s: got %q, want %q", situation, got, row.want)
		}
	}
}
