package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/deploy/toolbox"
	"keelson.io/keelson/sync/preview"
)

var diffedChart = harness.Files{
	"values.yaml": "greeting: hi\nextra: true\ndsn: none\nkey: none\n",
	"templates/all.yaml": `
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: "{{ .Release.Name }}"}
		data:
		  greeting: {{ .Values.greeting | quote }}
		  key: {{ printf "user:%s" .Values.key | b64enc }}
		---
		apiVersion: v1
		kind: Secret
		metadata: {name: "{{ .Release.Name }}"}
		stringData: {random: "{{ randAlphaNum 12 }}", url: "db://{{ .Values.dsn }}/x"}
		{{- if .Values.extra }}
		---
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: "{{ .Release.Name }}-extra"}
		{{- end }}`,
	"templates/hook.yaml": `
		apiVersion: v1
		kind: Secret
		metadata:
		  name: "{{ .Release.Name }}-hook"
		  annotations: {helm.sh/hook: "pre-upgrade,pre-delete", helm.sh/hook-delete-policy: hook-succeeded}
		stringData: {licence: "{{ .Values.licence }}"}`,
}

func diffedHelmChart(name, url, spec string) string {
	return fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\n"+
		"metadata: {name: %s, namespace: $NS}\nspec:\n  chart: %s\n  %s\n---\n", name, url, spec)
}

func diffedObject(kind, name, rest string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: %s, namespace: $NS}\n%s\n---\n", kind, name, rest)
}

// diffReport runs diff, which must write nothing, and lists its changes as "action Kind name".
func diffReport(s *harness.Scene, exit int, flags ...string) (result *harness.Result, report preview.Report, changes []string) {
	s.WantNoWrites(func() {
		result = s.Keelson(append([]string{"diff", "-o", "json"}, flags...)...).WantExit(exit).JSON(&report)
	})
	add := func(e preview.Effects) {
		for _, c := range e.Changes {
			changes = append(changes, fmt.Sprintf("%s %s %s", c.Action, c.Kind, c.Name))
		}
	}
	for _, file := range report.Files {
		add(file.Effects)
	}
	for _, chart := range report.Charts {
		add(chart.Effects)
	}
	slices.Sort(changes)
	return result, report, changes
}

// changesMadeBy compares the namespace before and after do.
func changesMadeBy(s *harness.Scene, do func()) (changes []string) {
	type state struct{ uid, content string }
	look := func() map[string]state {
		all := map[string]state{}
		for _, kind := range []string{"ConfigMap", "Secret", "PersistentVolumeClaim", "HelmChart", "HelmChartConfig"} {
			for _, o := range s.List(kind, "owner!=helm,!keelson.io/deleted-by") {
				if o.GetName() != "kube-root-ca.crt" {
					all[kind+" "+o.GetName()] = state{
						string(o.GetUID()), fmt.Sprint(o.Object["data"], o.Object["spec"], o.GetAnnotations()["keelson.io/file"]),
					}
				}
			}
		}
		return all
	}
	before := look()
	do()
	for name, now := range look() {
		switch was, existed := before[name]; {
		case !existed:
			changes = append(changes, "create "+name)
		case was.uid != now.uid:
			changes = append(changes, "replace "+name)
		case was.content != now.content:
			changes = append(changes, "update "+name)
		}
		delete(before, name)
	}
	for name := range before {
		changes = append(changes, "delete "+name)
	}
	slices.Sort(changes)
	return changes
}

func wantSameChanges(t *testing.T, what string, want, got []string) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Fatalf("%s (-want +got):\n%s", what, difference)
	}
}

func TestDiffAnnouncesWhatSyncThenDoes(t *testing.T) {
	s := harness.New(t)
	s.Setenv("KEELSON_PRUNE_DELAY", "100ms")
	s.Setenv("KEELSON_DRIFT", "correct")
	url := s.Chart("app", "1.0.0", diffedChart).Publish()
	config := func(greeting string) string {
		return "apiVersion: helm.cattle.io/v1\nkind: HelmChartConfig\nmetadata: {name: web, namespace: $NS}\nspec: {valuesContent: '" +
			greeting + "'}\n"
	}
	const claim = "spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	stays := diffedHelmChart("still", url, "set: {extra: 'false'}") + diffedObject("ConfigMap", "drifts", "data: {k: v}")
	s.Write("stays.yaml", stays)
	s.Write("a.yaml", diffedObject("ConfigMap", "edited", "data: {k: one}")+
		diffedObject("ConfigMap", "dropped", "")+diffedObject("ConfigMap", "moved", "")+
		diffedObject("ConfigMap", "frozen", "immutable: true\ndata: {k: one}")+diffedObject("PersistentVolumeClaim", "data", claim))
	s.Write("charts.yaml", diffedHelmChart("web", url, "")+diffedHelmChart("old", url, ""))
	s.Write("config.yaml", config("greeting: one"))
	s.Keelson("sync").WantExit(0)
	s.Keelson("diff").WantExit(0).WantOutput("nothing would change")

	s.Write("a.yaml", diffedObject("ConfigMap", "edited", "data: {k: two}")+
		diffedObject("ConfigMap", "frozen", "immutable: true\ndata: {k: two}"))
	s.Write("b.yaml", diffedObject("ConfigMap", "moved", "")+diffedObject("ConfigMap", "added", ""))
	s.Write("charts.yaml", diffedHelmChart("web", url, "")+diffedHelmChart("fresh", url, "set: {extra: 'false'}"))
	s.Write("config.yaml", config("{greeting: two, extra: false}"))
	s.Patch("cm", "drifts", "data: {k: edited}")
	s.Delete("cm", "still")

	_, report, announced := diffReport(s, 1)
	held := slices.Index(announced, "hold PersistentVolumeClaim data")
	if held < 0 {
		t.Fatalf("the claim's deletion is not shown as held: %q", announced)
	}
	announced = slices.Delete(announced, held, held+1)
	wantSameChanges(t, "diff", []string{
		"create ConfigMap added", "create ConfigMap fresh", "create ConfigMap still", "create HelmChart fresh", "create Secret fresh",
		"delete ConfigMap dropped", "delete ConfigMap old", "delete ConfigMap old-extra",
		"delete ConfigMap web-extra", "delete HelmChart old", "delete Secret old",
		"replace ConfigMap frozen",
		"update ConfigMap drifts", "update ConfigMap edited", "update ConfigMap moved",
		"update ConfigMap web", "update HelmChartConfig web", "update Secret web",
	}, announced)
	var releases []string
	for _, chart := range report.Charts {
		releases = append(releases, fmt.Sprint(strings.TrimPrefix(chart.Name, s.Namespace+"/"), " ", chart.Action, chart.Hooks))
	}
	wantSameChanges(t, "releases", []string{
		"fresh install[]", "old uninstall[pre-delete Secret old-hook]", "still []", "web upgrade[pre-upgrade Secret web-hook]",
	}, releases)
	s.Keelson("diff").WantExit(1).WantNoOutput("\x1b").
		WantOutput("-  k: one", "+  k: two", "-greeting: one", "+greeting: two", "to put back drift: data.k changed by",
			"run hook pre-upgrade Secret web-hook",
			"5 to create, 6 to update, 1 to replace, 6 to delete, 1 held for keelson approve, 1 release to install")

	wantSameChanges(t, "sync", announced, changesMadeBy(s, func() { s.Keelson("sync").WantExit(1).WantOutput("is held") }))
	s.WantHistory("web", "superseded", "deployed")
	s.WantHistory("still", "deployed")

	daemon := s.Run()
	s.Patch("cm", "drifts", "data: {k: again}")
	s.WaitField("cm", "drifts", "{.data.k}", "v")
	s.Keelson("diff").WantExit(1).WantOutput("hold PersistentVolumeClaim").WantNoOutput("to create", "to update", "release to")
	daemon.Stop()
}

func TestDiffOfAnUpgradeTriesOnlyWhatTheUpgradeWouldWrite(t *testing.T) {
	s := harness.New(t)
	url := s.Chart("app", "1.0.0", harness.Files{
		"templates/changed.yaml":   cm("changed", "{{ .Values.v }}"),
		"templates/edited.yaml":    cm("edited", "1"),
		"templates/untouched.yaml": cm("untouched", "1"),
	}).Publish()
	s.Write("app.yaml", diffedHelmChart("app", url, "set: {v: one}"))
	s.Keelson("sync").WantExit(0)
	s.Write("app.yaml", diffedHelmChart("app", url, "set: {v: two}"))
	s.Patch("cm", "edited", "data: {k: by-hand}")

	before := len(s.Requests())
	_, _, announced := diffReport(s, 1)
	wantSameChanges(t, "diff", []string{"update ConfigMap changed", "update ConfigMap edited", "update HelmChart app"}, announced)
	asked := map[string]int{}
	for _, request := range s.Requests()[before:] {
		asked[request.Name]++
	}
	if asked["untouched"] != 0 || asked["sh.helm.release.v1.app.v1"] != 1 {
		t.Errorf("want no request for the untouched object and one for the record, got %v", asked)
	}
}

func TestDiffReportsFaultsAndKeepsTextAsText(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", diffedObject("ConfigMap", "twice", `data: {k: "\e[2J\u202e"}`))
	s.Write("b\x1b[31m.yaml", diffedObject("ConfigMap", "twice", "")+diffedObject("Service", "refused", "spec: {ports: [{port: 99999}]}"))
	s.Write("c.yaml", "apiVersion: v1\nkind: [\n")
	s.Write("d.yaml", "apiVersion: nowhere.example/v1\nkind: Ghost\nmetadata: {name: g}\n")
	s.Write("e.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: e, namespace: $NS-none}\n")
	s.Write("f.yaml",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: f, namespace: $NS, annotations: {keelson.io/depends-on: absent.yaml}}\n")
	s.Write("g.yaml", diffedHelmChart("lost", "https://%{KUBERNETES_API}%/static/charts/lost.tgz", "")+
		diffedHelmChart("homeless", s.Chart("app", "1.0.0", diffedChart).Publish(), "targetNamespace: $NS-none"))
	s.Write("h.yaml", diffedHelmChart("rival", s.Chart("app", "1.0.0", diffedChart).Publish(), "")+diffedObject("ConfigMap", "rival", ""))
	s.WantNoWrites(func() {
		s.Keelson("diff").WantExit(2).WantNoOutput("\x1b", "\u202e", "install release $NS-none").
			WantOutput("create ConfigMap $NS/twice", "belongs to a.yaml:1", "99999", "error: c.yaml:",
				"no kind Ghost", "e.yaml:1: ConfigMap $NS-none/e: namespace $NS-none doesn't exist",
				"depends on file manifests:absent.yaml", "lost.tgz: no such chart", "set createNamespace",
				"ConfigMap $NS/rival: h.yaml would create it too")
	})
}

func TestDiffOnABareCluster(t *testing.T) {
	s := harness.NewPrivate(t, throwaway.Options{Bare: true})
	url := s.Chart("app", "1.0.0", diffedChart).Publish()
	s.Write("z.yaml", `
		apiVersion: v1
		kind: Namespace
		metadata: {name: later}
		---
		apiVersion: apiextensions.k8s.io/v1
		kind: CustomResourceDefinition
		metadata: {name: things.x.example}
		spec:
		  group: x.example
		  scope: Cluster
		  names: {kind: Thing, plural: things}
		  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
	s.Write("a.yaml", `
		apiVersion: x.example/v1
		kind: Thing
		metadata: {name: thing}
		---
		apiVersion: v1
		kind: Secret
		metadata: {name: values, namespace: later}
		stringData: {values.yaml: "key: from-a-secret"}
		---
		apiVersion: helm.cattle.io/v1
		kind: HelmChartConfig
		metadata: {name: web, namespace: later}
		spec: {valuesContent: "greeting: configured"}
		---
		apiVersion: helm.cattle.io/v1
		kind: HelmChart
		metadata: {name: web, namespace: later}
		spec:
		  chart: `+url+`
		  targetNamespace: made
		  createNamespace: true
		  valuesSecrets: [{name: values, keys: [values.yaml]}]`)
	result, _, changes := diffReport(s, 1)
	wantSameChanges(t, "diff", []string{
		"create ConfigMap web", "create ConfigMap web-extra", "create CustomResourceDefinition things.x.example", "create HelmChart web",
		"create HelmChartConfig web", "create Namespace later", "create Namespace made",
		"create Secret values", "create Secret web", "create Thing thing",
	}, changes)
	result.WantOutput(`"action": "install"`, "+  greeting: configured", "+key: '***'").WantNoOutput("from-a-secret")
	s.Keelson("sync").WantExit(0)
	diffReport(s, 0)

	s.Write("z.yaml", strings.NewReplacer("hing", "ool", "Cluster", "Namespaced").Replace(s.Read("z.yaml")))
	s.Write("tool.yaml", "apiVersion: x.example/v1\nkind: Tool\nmetadata: {name: t, namespace: never}\n")
	s.Keelson("diff").WantExit(2).WantOutput("hold CustomResourceDefinition things.x.example", "Tool never/t: namespace never doesn't exist")
}

// sealedWriter gives the scene an age key, and returns a Write that encrypts with sops.
func sealedWriter(s *harness.Scene) func(name, text string) {
	identity, err := age.GenerateX25519Identity()
	s.Must(err)
	s.Write(s.Dir+"/age.txt", identity.String()+"\n")
	s.Setenv("KEELSON_AGE_KEY_FILE", s.Dir+"/age.txt")
	return func(name, text string) {
		s.Write(s.Dir+"/plain.yaml", strings.TrimSuffix(text, "---\n"))
		s.WriteBytes(name, []byte(s.Tool(toolbox.Sops, "encrypt", "--age", identity.Recipient().String(),
			"--encrypted-regex", "^(data|stringData|valuesContent)$", "plain.yaml").WantExit(0).Stdout))
	}
}

func TestDiffAndRenderMaskSecrets(t *testing.T) {
	s := harness.New(t)
	writeSealed := sealedWriter(s)
	url := s.Chart("app", "1.0.0", diffedChart).Publish()
	// Every secret holds the word, and so does its base64 at any offset.
	const word = "zzzzzzzzz"
	write := func(age string) {
		s.Write("plain.yaml", diffedObject("Secret", "plain", "stringData: {same: same-"+word+", differs: "+age+"-a-"+word+"}")+
			diffedObject("ConfigMap", "copy", "data: {text: 'it is "+age+"-a-"+word+"'}"))
		writeSealed("sealed.yaml", diffedObject("ConfigMap", "settings", "data: {k: "+age+"-b-"+word+"}")+
			diffedHelmChart("sealed", url, "valuesContent: 'greeting: "+age+"-c-"+word+"'"))
		s.Write("web.yaml", diffedHelmChart("web", url, "valuesSecrets: [{name: outside, keys: [v]}]\n  "+
			"valuesContent: '{dsn: "+age+"-d-"+word+", licence: "+age+"-e-"+word+", greeting: "+age+"-and-public}'"))
		s.Apply(diffedObject("Secret", "outside", "stringData: {v: 'key: "+age+"-f-"+word+"'}"))
	}
	write("old")
	s.Keelson("sync").WantExit(0)
	s.Patch("secret", "plain", "metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: 'older-"+word+"'}}")
	write("new")
	encoded := base64.StdEncoding.EncodeToString([]byte("zzz"))
	s.Keelson("diff").WantExit(1).WantNoOutput("zzz", encoded).
		WantOutput("+  differs: '*** (changed)'", "   same: '***'", "+  text: it is *** (changed)",
			"+key: '*** (changed)'", "-greeting: old-and-public", "+greeting: new-and-public", "2 releases to upgrade")

	s.Remove("plain.yaml")
	s.Remove("web.yaml")
	s.Keelson("render", "--charts").WantExit(0).WantNoOutput("zzz", encoded).WantOutput("greeting: '***'", "don't apply this output")
	s.Keelson("render", "--charts", "--show-secrets").WantExit(0).WantOutput("k: new-b-"+word, "greeting: new-c-"+word).WantNoOutput("***")
}
