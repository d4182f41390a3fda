package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/cmd/internal/doctor"
	"keelson.io/keelson/cmd/internal/harness"
)

// trouble sets up one row of docs/guides/troubleshooting.md.
type trouble struct {
	// before runs ahead of Keelson's start, and after once it has started.
	before, after func(*harness.Scene)
	// again keeps the trouble going, and runs before each look.
	again func(*harness.Scene)
	// want must be in the same finding or line as the page's own words.
	want []string
}

// troubles are keyed by the page's first column.
type troubles map[string]trouble

type troubleRow struct{ command, says string }

func troubleRows(t *testing.T) map[string]troubleRow {
	t.Helper()
	page, err := os.ReadFile(harness.Root("docs/guides/troubleshooting.md"))
	if err != nil {
		t.Fatal(err)
	}
	shape := regexp.MustCompile("^\\| (.+?) \\| `(status|doctor)` \\| `(.+?)` \\| .+ \\|$")
	rows, inTable := map[string]troubleRow{}, false
	for line := range strings.SplitSeq(string(page), "\n") {
		switch m := shape.FindStringSubmatch(line); {
		case m != nil:
			rows[m[1]] = troubleRow{m[2], m[3]}
		case inTable && strings.HasPrefix(line, "| "):
			t.Fatalf("this row has no command or no quoted words: %s", line)
		default:
			inTable = strings.HasPrefix(line, "| failure |") || inTable && strings.HasPrefix(line, "|")
		}
	}
	return rows
}

func TestTroubleshootingPageHasACaseForEachRow(t *testing.T) {
	rows := troubleRows(t)
	for _, group := range []troubles{
		accessTroubles, hostTroubles, serverTroubles, stoppedTroubles, clusterTroubles, fileTroubles, chartTroubles, workloadTroubles,
		nodeTroubles, jobTroubles,
	} {
		for name := range group {
			if _, ok := rows[name]; !ok {
				t.Errorf("the page has no row %q, or two cases have that name", name)
			}
			delete(rows, name)
		}
	}
	for name := range rows {
		t.Errorf("no case sets up %q", name)
	}
}

func (all troubles) prepare(s *harness.Scene) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if all[name].before != nil {
			all[name].before(s)
		}
	}
}

func (all troubles) cause(s *harness.Scene) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if all[name].after != nil {
			all[name].after(s)
		}
	}
}

// troubleFindings splits doctor's output by finding, and wants a fix at the end of each.
func troubleFindings(t *testing.T, output string) []string {
	t.Helper()
	var findings []string
	for block := range strings.SplitSeq(output, "\n\n") {
		if strings.HasPrefix(block, string(doctor.Problem)) || strings.HasPrefix(block, string(doctor.Warning)) {
			if !regexp.MustCompile(`\n  fix: \S.*$`).MatchString(block) {
				t.Errorf("this finding doesn't end in a fix:\n%s", block)
			}
			findings = append(findings, block)
		}
	}
	return findings
}

// diagnose waits until each trouble shows in the command that the page names,
// and returns all that the commands printed.
func (all troubles) diagnose(t *testing.T, s *harness.Scene, run func(args ...string) *harness.Result) (printed string) {
	t.Helper()
	rows := troubleRows(t)
	var last time.Time
	s.Eventually(func() error {
		// Each look costs a process or two.
		<-time.After(time.Until(last.Add(2 * time.Second)))
		defer func() { last = time.Now() }()
		printed = ""
		said := map[string][]string{}
		for _, c := range all {
			if c.again != nil {
				c.again(s)
			}
		}
		var missing []error
		for name, c := range all {
			row := rows[name]
			if _, ran := said[row.command]; !ran {
				output := run(row.command, "--all").Stdout
				printed += output
				said[row.command] = strings.Split(output, "\n")
				if row.command == "doctor" {
					said[row.command] = troubleFindings(t, output)
				} else {
					// A heading belongs to the line below it.
					said[row.command] = strings.Split(strings.ReplaceAll(output, "disagree\n", "disagree "), "\n")
				}
			}
			want := append([]string{row.says}, c.want...)
			if !slices.ContainsFunc(said[row.command], func(text string) bool {
				return !slices.ContainsFunc(want, func(words string) bool { return !strings.Contains(text, s.Expand(words)) })
			}) {
				missing = append(missing, fmt.Errorf("%s: %s doesn't say %q", name, row.command, want))
			}
		}
		if len(missing) > 0 {
			return fmt.Errorf("%w\n%s", errors.Join(missing...), printed)
		}
		return nil
	})
	return printed
}

func TestTroubleshootingFilesChartsAndWorkloads(t *testing.T) {
	s := harness.New(t)
	all := troubles{}
	for _, group := range []troubles{fileTroubles, chartTroubles, workloadTroubles} {
		maps.Copy(all, group)
	}
	all.prepare(s)
	s.Run("--prune-delay=200ms")
	all.cause(s)
	printed := all.diagnose(t, s, func(args ...string) *harness.Result { return s.Keelson(args...).WantExit(1) })
	if strings.Contains(printed, troubleSecret) {
		t.Errorf("a secret is shown")
	}
}

const troubleSecret = "hunter2-in-a-secret"

func troubleMap(name, more string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: $NS" + more + "}, data: {k: v}}"
}

func troubleFile(name, text string) func(*harness.Scene) {
	return func(s *harness.Scene) { s.Write(name, text) }
}

var fileTroubles = troubles{
	"A file isn't valid YAML": {before: troubleFile("syntax.yaml", "kind: ConfigMap\nmetadata:\n\tname: a\n"),
		want: []string{"syntax.yaml:3"}},
	"The API server refuses an object": {want: []string{"refused.yaml:1", "spec.ports[0].port"},
		before: troubleFile("refused.yaml",
			"{apiVersion: v1, kind: Service, metadata: {name: refused, namespace: $NS}, spec: {ports: [{port: 99999}]}}")},
	"A kind is unknown": {want: []string{"kind.yaml", "Gadget"},
		before: troubleFile("kind.yaml", "{apiVersion: $NS.example.com/v1, kind: Gadget, metadata: {name: a, namespace: $NS}}")},
	"A namespace is missing": {want: []string{"nowhere.yaml", "namespace $NS-absent"},
		before: troubleFile("nowhere.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: $NS-absent}}")},
	"Two files state one object": {want: []string{"first.yaml", "second.yaml", "ConfigMap $NS/twice"},
		before: troubleFile("first.yaml", troubleMap("twice", "")),
		after: func(s *harness.Scene) {
			waitFile(s, "first.yaml", "Applied")
			s.Write("second.yaml", troubleMap("twice", ", labels: {other: one}"))
		}},
	"A dependency is missing": {want: []string{"needy.yaml", "absent.yaml"},
		before: troubleFile("needy.yaml", troubleMap("needy", ", annotations: {keelson.io/depends-on: absent.yaml}"))},
	"An admission webhook is down": {want: []string{"guarded.yaml", "gone.example.com"},
		before: func(s *harness.Scene) {
			// Its Service doesn't exist, so the API server dials nothing.
			s.Apply(`
				apiVersion: admissionregistration.k8s.io/v1
				kind: ValidatingWebhookConfiguration
				metadata: {name: $NS}
				webhooks:
				- name: gone.example.com
				  admissionReviewVersions: [v1]
				  sideEffects: None
				  clientConfig: {service: {namespace: $NS, name: gone}}
				  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
				  objectSelector: {matchLabels: {guarded: "yes"}}
				  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]`)
		},
		after: troubleFile("guarded.yaml", troubleMap("guarded", `, labels: {guarded: "yes"}`))},
	"A deletion is held": {want: []string{"PersistentVolumeClaim/$NS/data", "keelson approve data.yaml"},
		before: troubleFile("data.yaml", troubleMap("beside", "")+"\n---\n"+troubleClaim("data", "local-path")),
		after: func(s *harness.Scene) {
			waitFile(s, "data.yaml", "Applied")
			s.Write("data.yaml", troubleMap("beside", ""))
		}},
	"An object was edited by hand": {want: []string{"edited.yaml", "ConfigMap $NS/edited", "data.k"},
		before: troubleFile("edited.yaml", troubleMap("edited", "")),
		after: func(s *harness.Scene) {
			waitFile(s, "edited.yaml", "Applied")
			s.Patch("configmap", "edited", "data: {k: mine}")
		}},
	"A controller keeps changing a field": {want: []string{"contested.yaml", "data.k", "keelson.io/ignore-fields"},
		before: troubleFile("contested.yaml", troubleMap("contested", ", annotations: {keelson.io/drift: correct}")),
		after: func(s *harness.Scene) {
			waitFile(s, "contested.yaml", "Applied")
			for range 4 {
				s.WaitField("configmap", "contested", "{.data.k}", "v")
				s.Patch("configmap", "contested", "data: {k: theirs}")
			}
		},
		again: func(s *harness.Scene) { s.Patch("configmap", "contested", "data: {k: theirs}") }},
	"A removed file's objects stay": {want: []string{"removed.yaml", "--prune-removed"},
		before: troubleFile("removed.yaml", troubleMap("removed", "")),
		after: func(s *harness.Scene) {
			waitFile(s, "removed.yaml", "Applied")
			s.Remove("removed.yaml")
		}},
	"A file is suspended": {want: []string{"paused.yaml", "resumed"}, before: troubleFile("paused.yaml", troubleMap("paused", "")),
		after: func(s *harness.Scene) {
			waitFile(s, "paused.yaml", "Applied")
			s.Keelson("suspend", "paused.yaml").WantExit(0)
		}},
}

func troubleClaim(name, class string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + ", namespace: $NS}, " +
		"spec: {storageClassName: " + class + ", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
}
