package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
	"keelson.io/keelson/sync/api"
)

func TestStuckReleasesRecoverInPlace(t *testing.T) {
	r := newReleaseScene(t)
	const ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: old-api}, " +
		"spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}"
	service := func(name, annotations string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {ports: [{port: 80}]}}",
			name, annotations)
	}
	marks := func(release string) string {
		return "meta.helm.sh/release-namespace: $NS, meta.helm.sh/release-name: " + release
	}
	cases := []struct {
		name          string
		before, after string
		left          []storedRevision
		want          string
	}{
		{name: "pending-install", left: []storedRevision{{number: 1, status: "pending-install"}}, want: "failed deployed"},
		{name: "pending-upgrade", left: []storedRevision{{number: 2, status: "pending-upgrade"}}, want: "superseded failed deployed"},
		{name: "pending-rollback", left: []storedRevision{{number: 2, status: "pending-rollback"}}, want: "superseded failed deployed"},
		{name: "uninstalling", left: []storedRevision{{number: 1, status: "uninstalling"}}, want: "failed deployed"},
		{name: "uninstalled", left: []storedRevision{{number: 1, status: "uninstalled"}}, want: "uninstalled deployed"},
		{name: "all-superseded", left: []storedRevision{{number: 1, status: "superseded"}}, want: "superseded deployed"},
		{name: "all-failed", left: []storedRevision{{number: 1, status: "failed"}, {number: 2, status: "failed"}},
			want: "failed failed deployed"},
		{name: "two-deployed", left: []storedRevision{{number: 2, status: "deployed"}}, want: "superseded deployed"},
		{name: "damaged", left: []storedRevision{{number: 2, status: "deployed", stored: "H4sIAAAA"}}, want: "superseded failed deployed"},
		{name: "only-damaged", left: []storedRevision{{number: 1, status: "deployed", stored: "junk"}}, want: "failed deployed"},
		{name: "orphan", left: []storedRevision{
			{number: 2, status: "failed", manifest: "---\n" + service("orphan-of-failure", "")}, {number: 3, status: "failed"},
		}, want: "superseded failed failed deployed"},
		{name: "unlisted", after: releaseObjects(service("unlisted-too", "")), want: "superseded deployed"},
		{name: "was-a-hook", before: releaseObjects(service("once-a-hook", "helm.sh/hook: pre-install")),
			after: releaseObjects(service("once-a-hook", "")), want: "superseded deployed"},
		{name: "old-api", after: releaseObjects(ingress), want: "superseded deployed",
			left: []storedRevision{{number: 1, status: "deployed", manifest: `
			---
			{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: old-api}}
			---
			{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: dropped}}
			---
			{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: removed}}
			---
			{apiVersion: gone.example.com/v1, kind: Service, metadata: {name: namesake}}`}}},
	}
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
		r.writeCharts(helmChartFields{name: c.name, values: c.before})
	}
	r.Keelson("sync").WantExit(0)

	r.Apply(strings.Join([]string{
		ingress, service("unlisted-too", marks("unlisted")), service("orphan-of-failure", marks("orphan")), service("namesake", marks("old-api")),
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: dropped, annotations: {` + marks("old-api") + `}}, spec: {schedule: "@yearly", ` +
			`jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}}}`,
	}, "\n---\n"))
	adopted := func() string {
		return r.UID("ingress", "old-api") + r.UID("svc", "unlisted-too") + r.UID("svc", "once-a-hook") + r.UID("svc", "namesake")
	}
	nothingLost, before := r.guardData(names...), adopted()
	for _, c := range cases {
		model := r.History(c.name)[0]
		for _, revision := range c.left {
			revision.age = time.Hour
			r.storeRevision(c.name, model, revision)
		}
		r.writeCharts(helmChartFields{name: c.name, values: c.after})
	}
	r.Keelson("sync").WantExit(0)
	for _, c := range cases {
		var got []string
		for _, record := range r.List("secret", "name="+c.name) {
			got = append(got, record.GetLabels()["status"])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: the history is %q, want %s", c.name, got, c.want)
		}
	}
	nothingLost()
	if adopted() != before {
		t.Error("an object was made anew and not adopted")
	}
	r.WantGone("svc", "orphan-of-failure")
	r.WantGone("cronjob", "dropped")
	r.WantNoWrites(func() { r.Keelson("sync").WantExit(0) })
}

func TestStuckReleaseOfOursResumesAtOnce(t *testing.T) {
	r := newReleaseScene(t)
	migration := strings.Replace(releaseJob("migrate", "pre-upgrade", "manual"),
		"annotations: {", "annotations: {helm.sh/hook-weight: '1', ", 1)
	web := helmChartFields{name: "web", spec: "timeout: 1h", values: releaseObjects(releaseMarker("earlier", "pre-upgrade"), migration)}
	r.writeCharts(web, helmChartFields{name: "theirs", spec: "timeout: 1h"})
	daemon := r.Run()
	r.waitApplied("web", 1)
	r.waitApplied("theirs", 1)
	nothingLost := r.guardData("web", "theirs")

	// A person's upgrade is left to finish.
	model := r.History("theirs")[0]
	r.storeRevision("theirs", model, storedRevision{number: 2, status: "pending-upgrade"})
	r.waitState("theirs", api.Waiting, "revision 2 is pending-upgrade by someone else")
	r.writeCharts(helmChartFields{name: "theirs", spec: "timeout: 1h", values: "word: new"})

	web.values += ", word: new"
	r.writeCharts(web)
	r.WaitHistory("web", "deployed", "pending-upgrade")
	r.waitState("web", api.Applying, "upgrade under way")
	r.Eventually(func() error {
		if !strings.Contains(string(r.History("web")[1].Raw), `"Running"`) {
			return fmt.Errorf("the record of release %s shows no running hook", web.name)
		}
		return nil
	})
	hooks := r.UID("job", "migrate") + r.UID("cm", "earlier")
	daemon.Kill()
	r.Run()
	r.Eventually(func() error {
		pods := r.List("pod", "job-name=migrate")
		if len(pods) == 0 {
			return fmt.Errorf("the hook of release %s has no pod", web.name)
		}
		r.Patch("pod", pods[0].GetName(), "status: {phase: Succeeded}", "status")
		return nil
	})
	r.WaitHistory("web", "superseded", "deployed")
	r.wantWord("web", "new")
	if r.UID("job", "migrate")+r.UID("cm", "earlier") != hooks {
		t.Error("a hook was started over")
	}

	r.WantHistory("theirs", "deployed", "pending-upgrade")
	r.writeCharts(helmChartFields{name: "theirs", spec: "timeout: 1s", values: "word: new"})
	r.WaitHistory("theirs", "superseded", "failed", "deployed")
	nothingLost()
}

func TestReleaseReplacesOnlyWhatHoldsNoData(t *testing.T) {
	r := newReleaseScene(t)
	needsClaimRetention(r.Scene)
	objects := func(word, secretType string) string {
		return releaseObjects(releaseWorkload("Deployment", "web", word, "succeed", ""),
			"{apiVersion: v1, kind: Secret, metadata: {name: web}, type: "+secretType+"}",
			releaseWorkload("StatefulSet", "db", "db", "succeed",
				"serviceName: db, revisionHistoryLimit: 3, podManagementPolicy: "+map[string]string{"a": "OrderedReady", "b": "Parallel"}[word]+
					", volumeClaimTemplates: [{metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"))
	}
	scaled := func(replicas int) string {
		return releaseObjects(releaseWorkload("StatefulSet", "scaled", "scaled", "succeed",
			fmt.Sprintf("replicas: %d, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}, ", replicas)+
				"volumeClaimTemplates: [{metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"))
	}
	claim := func(name, annotations string) string {
		return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + ", annotations: {" +
			annotations + "}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	}
	hooks := claim("hook", "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'")
	r.writeCharts(helmChartFields{name: "web", values: objects("a", "Opaque")}, helmChartFields{name: "data"}, helmChartFields{name: "moved"},
		helmChartFields{name: "scaled", values: scaled(1)}, helmChartFields{name: "dropped", values: releaseObjects(hooks, claim("extra", ""))})
	r.Keelson("sync").WantExit(0)
	r.WaitExists("pod", "db-0")
	kept := func() string { return r.UID("pod", "db-0") + r.UID("pvc", "v-db-0") + r.UID("pvc", "hook") }
	nothingLost, before := r.guardData("web", "data", "moved", "scaled", "dropped"), kept()

	r.writeCharts(helmChartFields{name: "web", values: objects("b", "example.com/other")}, helmChartFields{name: "data", values: "size: 2Gi"},
		helmChartFields{name: "moved", spec: "targetNamespace: $NS-new, createNamespace: true"},
		helmChartFields{name: "scaled", values: scaled(0)}, helmChartFields{name: "dropped", values: releaseObjects(hooks)})
	r.Keelson("sync").WantExit(1)
	r.wantState("web", api.Applied)
	r.WantField("deploy", "web", "{.spec.selector.matchLabels.app}", "b")
	r.WantField("secret", "web", "{.type}", "example.com/other")
	r.WantField("sts", "db", "{.spec.podManagementPolicy}", "Parallel")
	r.wantState("data", api.Held, "PersistentVolumeClaim/$NS/data is held", "can't be changed in place")
	r.wantState("moved", api.Held, "set targetNamespace back")
	r.wantState("scaled", api.Held, "scaling from 1 to 0")
	r.wantState("dropped", api.Held, "PersistentVolumeClaim/$NS/extra is held")
	r.WantHistory("dropped", "superseded", "deployed")
	r.WantNoWrites(func() { r.Keelson("sync").WantExit(1) })
	nothingLost()
	if kept() != before {
		t.Error("a pod or a claim was made anew")
	}

	r.Run()
	r.Keelson("approve", "data", "moved").WantExit(0)
	r.Patch("sts", "scaled", "metadata: {annotations: {keelson.io/allow-delete: 'true'}}")
	r.Patch("pvc", "extra", "metadata: {annotations: {keelson.io/allow-delete: 'true'}}")
	r.waitApplied("data", 2)
	r.WantField("pvc", "data", "{.spec.resources.requests.storage}", "2Gi")
	r.waitApplied("scaled", 2)
	r.WaitGone("pvc", "extra")
	r.WaitHistory("$NS-new/moved", "deployed")
	r.WantHistory("moved")
	r.WantGone("cm", "moved")
	r.waitState("moved", api.Held, "PersistentVolumeClaim/$NS/moved is held")

	// A selector that is invalid is not one that merely can't be changed.
	uid := r.UID("deploy", "web")
	r.writeCharts(helmChartFields{name: "web", values: releaseObjects(releaseWorkload("Deployment", "web", "'not a label'", "succeed", ""))})
	r.waitState("web", api.Failed, "Deployment $NS/web", "not a label")
	r.WantField("deploy", "web", "{.metadata.uid}", uid)
	r.WantExists("sts", "db")
}

func TestReleaseHistoryIsCapped(t *testing.T) {
	// More than one page of a list.
	const revisions = 520
	r := newReleaseScene(t)
	r.writeCharts(helmChartFields{name: "long"}, helmChartFields{name: "short", annotations: api.HistoryAnnotation + ": '2'"})
	r.Keelson("sync").WantExit(0)
	nothingLost, model := r.guardData("long", "short"), r.History("long")[0]
	for number := 2; number <= revisions; number++ {
		r.storeRevision("long", model, storedRevision{number: number, status: "failed"})
	}
	r.Run()
	r.waitApplied("long", revisions+1)
	r.Eventually(func() error {
		if n := len(r.List("secret", "name=long")); n != 10 {
			return fmt.Errorf("%d revisions are left, want 10", n)
		}
		return nil
	})
	reads := slices.DeleteFunc(r.Requests(), func(q throwaway.Request) bool { return q.Verb != "get" || q.Resource != "secrets" })
	if len(reads) > 50 {
		t.Errorf("%d records were read, want few", len(reads))
	}

	for i := range 3 {
		r.writeCharts(helmChartFields{name: "short", annotations: api.HistoryAnnotation + ": '2'", values: fmt.Sprintf("port: %d", 70000+i)})
		r.waitState("short", api.Failed, fmt.Sprint(70000+i))
	}
	r.WaitHistory("short", "deployed", "failed")
	nothingLost()
}

func TestReleaseFailurePolicies(t *testing.T) {
	r := newReleaseScene(t)
	r.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {services.nodeports: '0'}}}")
	r.WaitField("quota", "q", `{.status.used.services\.nodeports}`, "0")
	helmCharts := []helmChartFields{{name: "abort", spec: "failurePolicy: abort"}, {name: "retry", spec: "failurePolicy: retry"},
		{name: "reinstall", spec: "failurePolicy: reinstall"}, {name: "back", annotations: api.RollbackAnnotation + ": 'true'"}, {name: "person"}}
	hooks := func(name string) string {
		return releaseMarker(name+"-upgrade", "pre-upgrade") + ", " + releaseMarker(name+"-rollback",
			"post-rollback") + ", " + releaseMarker(name+"-delete", "pre-delete")
	}
	for _, w := range helmCharts {
		w.values = releaseObjects(hooks(w.name))
		r.writeCharts(w)
	}
	r.Keelson("sync").WantExit(0)
	nothingLost := r.guardData("abort", "retry", "reinstall", "back", "person")
	for _, w := range helmCharts {
		w.values = "word: new, " + releaseObjects(hooks(w.name), "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+w.name+"-new}}",
			"{apiVersion: v1, kind: Service, metadata: {name: "+w.name+"-denied}, spec: {type: NodePort, ports: [{port: 80}]}}")
		r.writeCharts(w)
	}
	r.SyncWithoutDiff("diff shows that an upgrade fails, and not the rollback that follows").WantExit(1)
	r.wantState("abort", api.Failed, "exceeded quota", "failurePolicy is abort")
	r.wantState("retry", api.Failed, "retry.yaml", "Service $NS/retry-denied", "exceeded quota")
	r.wantState("back", api.Failed, "exceeded quota", "rolled back")
	r.WantHistory("back", "superseded", "failed", "deployed")
	r.wantWord("back", "default")
	r.WantGone("cm", "back-new")
	r.WantExists("cm", "back-rollback")
	r.Helm3("rollback", "person", "1").WantExit(0)

	writes := r.WritesDuring(func() { r.Keelson("sync").WantExit(1) })
	for name, again := range map[string]bool{"abort": false, "back": false, "retry": true, "reinstall": true} {
		if slices.ContainsFunc(writes, func(q throwaway.Request) bool { return strings.Contains(q.Name, name) }) != again {
			t.Errorf("%s: want another attempt to be %t, and a second sync wrote %q", name, again, writes)
		}
	}

	r.Delete("quota", "q")
	r.Run()
	for _, name := range []string{"retry", "reinstall"} {
		r.WaitHistory(name, "superseded", "deployed")
		r.WantGone("cm", name+"-delete")
		if got := r.count("patch", "configmaps", name+"-upgrade", 201); got != 1 {
			t.Errorf("%s: the pre-upgrade hook ran %d times, want once", name, got)
		}
	}
	r.WantHistory("abort", "deployed", "failed")
	r.WantHistory("back", "superseded", "failed", "deployed")
	r.wantState("person", api.Applied, "revision 3 was made with the helm CLI")
	r.wantWord("person", "default")

	r.Keelson("retry", "abort", "back", "person").WantExit(0)
	r.waitApplied("abort", 2)
	r.waitApplied("back", 4)
	r.waitApplied("person", 4)
	r.wantWord("back", "new")
	nothingLost()
}

func TestReleaseRetryKeepsWhatItMadeUp(t *testing.T) {
	r := newReleaseScene(t)
	chart := r.Chart("db", "1.0.0", harness.Files{"templates/db.yaml": `
		{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}},
		 data: {word: {{ randAlpha 12 }}, install: "{{ .Release.IsInstall }}"}}
		---
		{apiVersion: v1, kind: Service, metadata: {name: {{ .Release.Name }}}, spec: {ports: [{port: {{ .Values.port | default 70000 }}}]}}`})
	r.writeCharts(helmChartFields{name: "db", chart: chart, spec: "valuesSecrets: [{name: late, keys: [v], ignoreUpdates: true}]"})
	r.Keelson("sync").WantExit(1)
	password := r.Field("cm", "db", "{.data.word}")
	r.Keelson("sync").WantExit(1)
	r.wantWord("db", password)

	// Values that cause no upgrade still count for an attempt that failed.
	r.Apply("{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {v: 'port: 80'}}")
	r.Keelson("sync").WantExit(0)
	r.WantHistory("db", "deployed")
	r.WantField("cm", "db", "{.data.install}", "true")
}
