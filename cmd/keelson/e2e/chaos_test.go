package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

var (
	chaosKills = flag.Int("chaos.kills", 8, "how often TestChaos kills the daemon")
	chaosSeed  = flag.Uint64("chaos.seed", 1, "the seed of TestChaos")
)

const killsPerRound = 4

// chaosModel is the directory, as a model that the cluster must come to equal.
type chaosModel struct {
	s      *harness.Scene
	random *rand.Rand
	url    string
	serial int
	// files maps a path to its ConfigMaps and their values.
	files map[string]map[string]string
	// releases maps a release to its value, and to the name of an object that changes.
	releases map[string][2]string
}

func (w *chaosModel) pick(names []string) string { return names[w.random.IntN(len(names))] }

func (w *chaosModel) save(path string) {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(w.files[path])) {
		text.WriteString(cm(name, w.files[path][name]))
	}
	w.s.Write(path, text.String())
}

func (w *chaosModel) saveRelease(name string) {
	w.s.Write(name+".yaml", fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %s, namespace: $NS}\n"+
		"spec: {chart: '%s', failurePolicy: %s, set: {value: %q, extra: %q}}\n",
		name, w.url, map[string]string{"r0": "abort", "r1": "reinstall"}[name], w.releases[name][0], w.releases[name][1]))
}

// mutate edits, moves or drops an object, renames a file, or changes a release's values.
func (w *chaosModel) mutate() {
	w.serial++
	fresh := fmt.Sprint("v", w.serial)
	paths := slices.Sorted(maps.Keys(w.files))
	path, other := w.pick(paths), w.pick(paths)
	names := slices.Sorted(maps.Keys(w.files[path]))
	switch choice := w.random.IntN(8); {
	case choice < 3:
		name := w.pick([]string{"r0", "r1"})
		w.releases[name] = [2]string{fresh, w.pick([]string{"x", "y", fresh})}
		w.saveRelease(name)
		return
	case choice == 3 && len(names) > 0 && path != other:
		name := w.pick(names)
		w.files[other][name] = w.files[path][name]
		delete(w.files[path], name)
		w.save(other)
	case choice == 4:
		w.files[fresh+".yaml"] = w.files[path]
		delete(w.files, path)
		w.s.Rename(path, fresh+".yaml")
		path = fresh + ".yaml"
	case choice == 5 && len(names) > 0:
		w.files[path][w.pick(names)] = fresh
	}
	names = slices.Sorted(maps.Keys(w.files[path]))
	if len(names) > 2 {
		delete(w.files[path], w.pick(names))
	}
	w.files[path]["c"+fresh] = fresh
	w.save(path)
}

// differences says how the cluster departs from the model.
func (w *chaosModel) differences() error {
	want := map[string]string{}
	for _, objects := range w.files {
		maps.Copy(want, objects)
	}
	for name, values := range w.releases {
		want[name+"-main"], want[name+"-"+values[1]] = values[0], "extra"
	}
	got := map[string]string{}
	for _, o := range w.s.List("cm", "") {
		got[o.GetName()] = w.s.FieldOf(&o, "{.data.k}")
	}
	maps.DeleteFunc(got, func(name, _ string) bool {
		return name == "kube-root-ca.crt" || strings.HasSuffix(name, "-hook") || strings.HasPrefix(name, "ballast")
	})
	if !maps.Equal(got, want) {
		return fmt.Errorf("the cluster has %v, and the directory %v", got, want)
	}
	for name := range w.releases {
		var statuses []string
		for _, revision := range w.s.History(name) {
			statuses = append(statuses, revision.Info.Status)
		}
		if len(statuses) == 0 {
			return fmt.Errorf("release %s has no revision", name)
		}
		open := slices.ContainsFunc(statuses[:len(statuses)-1], func(status string) bool { return status != "superseded" && status != "failed" })
		if open || statuses[len(statuses)-1] != "deployed" || len(statuses) > 10 {
			return fmt.Errorf("release %s has the revisions %v", name, statuses)
		}
	}
	records := slices.Concat(w.s.Records("manifest"), w.s.Records("release"))
	for _, record := range records {
		if state := w.s.FieldOf(&record, "{.status.state}"); state != "Applied" {
			return fmt.Errorf("%s is %s: %s", record.GetName(), state, w.s.FieldOf(&record, "{.status.message}"))
		}
	}
	if want := len(w.files) + 1 + 2*len(w.releases); len(records) != want {
		return fmt.Errorf("there are %d records, not %d", len(records), want)
	}
	return nil
}

func (w *chaosModel) dataUIDs() (uids []string) {
	for _, o := range slices.Concat(w.s.List("pvc", ""), w.s.List("service", "")) {
		uids = append(uids, o.GetName()+"="+string(o.GetUID())+w.s.FieldOf(&o, "{.metadata.deletionTimestamp}"))
	}
	return uids
}

func newChaosModel(s *harness.Scene, seed uint64) *chaosModel {
	const own = "{{ .Release.Name }}"
	w := &chaosModel{s: s, random: rand.New(rand.NewPCG(seed, 0)),
		files:    map[string]map[string]string{"a.yaml": {"a": "0"}, "b.yaml": {"b": "0"}, "sub/c.yaml": {"c": "0"}},
		releases: map[string][2]string{"r0": {"v0", "x"}, "r1": {"v0", "x"}}}
	w.url = s.Chart("app", "1.0.0", harness.Files{"values.yaml": "{value: none, extra: none}", "templates/all.yaml": "" +
		cm("'"+own+"-main'", "{{ .Values.value }}") + cm("'"+own+"-{{ .Values.extra }}'", "extra") + pvc("'"+own+"'") +
		annotated(cm("'"+own+"-hook'", "{{ .Values.value }}"), "helm.sh/hook: 'pre-install,pre-upgrade,post-upgrade'") +
		"---\napiVersion: v1\nkind: Service\nmetadata: {name: '" + own + "'}\nspec: {ports: [{port: 80}]}\n"}).Publish()
	// Enough that no round's deletions are a large share.
	ballast := pvc("of-file")
	for i := range 10 {
		ballast += cm(fmt.Sprint("ballast", i), "0")
	}
	s.Write("ballast.yaml", ballast)
	for path := range w.files {
		w.save(path)
	}
	for name := range w.releases {
		w.saveRelease(name)
	}
	return w
}

// TestChaos changes files at random while the daemon is killed in the middle
// of its writes, the API server restarts, and requests fail.
func TestChaos(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{Bare: true})
	proxy := startFaultProxy(t, s, *chaosSeed)
	w := newChaosModel(s, *chaosSeed)
	start := func() *harness.Daemon { return s.Run("--prune-removed", quickPrune, "--drift=correct") }
	daemon := start()
	s.Eventually(w.differences)
	data := w.dataUIDs()

	kills, restarts := 0, 0
	for round := 0; kills < *chaosKills; round++ {
		proxy.percent.Store(8)
		for range killsPerRound {
			frozen := proxy.freezeAfter(1+w.random.Int64N(8), daemon.PID())
			s.Eventually(func() error {
				select {
				case <-frozen:
					return nil
				default:
				}
				if proxy.needsWork() {
					w.mutate()
					w.mutate()
				}
				return errors.New("the daemon has yet to make the write at which it dies")
			})
			daemon.Kill()
			kills++
			w.mutate()
			if w.random.IntN(4) == 0 {
				s.Must(os.RemoveAll(s.StateDir))
			}
			daemon = start()
		}
		if round%5 == 0 {
			w.mutate()
			s.Must(s.Cluster.RestartAPIServer(t.Context()))
			restarts++
		}
		proxy.percent.Store(0)
		s.Eventually(w.differences)
		if now := w.dataUIDs(); !slices.Equal(now, data) {
			t.Fatalf("round %d lost something: %v, then %v", round, data, now)
		}
	}
	t.Logf("seed %d: %d kills, %d API server restarts, %d injected faults, %d changes",
		*chaosSeed, kills, restarts, proxy.injected.Load(), w.serial)
	if proxy.injected.Load() == 0 {
		t.Error("no fault was injected")
	}
}
