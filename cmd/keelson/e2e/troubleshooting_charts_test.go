package e2e

import (
	"context"
	"fmt"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/toolbox"
)

// troubleChart writes NAME.yaml, with a HelmChart for a chart of one template.
func troubleChart(name, template, spec string) func(*harness.Scene) {
	return func(s *harness.Scene) {
		chart := s.Chart(name, "1.0.0", harness.Files{"templates/all.yaml": template})
		s.Write(name+".yaml", flowChart(name, "", "chartContent: "+chart.Base64()+spec))
	}
}

// troubleUnscheduled keeps a pod off the simulated node, for the test to play its kubelet.
const troubleUnscheduled = "schedulerName: nobody"

func troubleHook(name string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name +
		", annotations: {helm.sh/hook: pre-install}}, spec: {backoffLimit: 0, template: " +
		"{metadata: {labels: {app: " + name + "}}, spec: {" + troubleUnscheduled +
		", restartPolicy: Never, containers: [{name: main, image: app}]}}}}"
}

func troubleDeployment(name, podSpec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name +
		", namespace: $NS}, spec: {selector: {matchLabels: {app: " + name + "}}, template: " +
		"{metadata: {labels: {app: " + name + "}}, spec: {" + podSpec +
		", containers: [{name: main, image: app, envFrom: [{secretRef: {name: mounted, optional: true}}]}]}}}}"
}

// troublePodStatus reports on the app's pod as a kubelet would.
func troublePodStatus(app, phase, container string) func(*harness.Scene) {
	return func(s *harness.Scene) {
		var name string
		s.Eventually(func() error {
			for _, pod := range s.List("pod", "app="+app) {
				name = pod.GetName()
				return nil
			}
			return fmt.Errorf("%s has no pod", app)
		})
		s.Patch("pod", name, "status: {phase: "+phase+
			", containerStatuses: [{name: main, image: 'app:typo', imageID: '', ready: false, "+container+"}]}", "status")
	}
}

const troubleCannotPull = "restartCount: 0, state: {waiting: {reason: ImagePullBackOff, message: manifest unknown}}"

var chartTroubles = troubles{
	"The chart's archive is missing": {want: []string{"lost.yaml", "lost-1.0.0.tgz"},
		before: troubleFile("lost.yaml", flowChart("lost", "", "chart: 'https://%{KUBERNETES_API}%/static/charts/lost-1.0.0.tgz'"))},
	"A template fails": {want: []string{"picky.yaml", "templates/all.yaml:1", "domain is needed"},
		before: troubleChart("picky", `{{ required "domain is needed" .Values.domain }}`, "")},
	"A Secret of values is missing": {want: []string{"secretive.yaml", "$NS/absent"},
		before: troubleChart("secretive", troubleMap("secretive", ""), ", valuesSecrets: [{name: absent, keys: [values.yaml]}]")},
	"A release is stuck": {want: []string{"stuck.yaml", "the helm CLI left revision 1 pending-install", "keelson retry $NS/stuck"},
		after: func(s *harness.Scene) {
			chart := s.Chart("stuck", "1.0.0", harness.Files{"templates/all.yaml": troubleHook("stuck")})
			helm, err := toolbox.Path(context.Background(), toolbox.Helm3)
			s.Must(err)
			install := s.Start(helm, "install", "stuck", chart.Path, "--namespace", s.Namespace, "--kubeconfig", s.Cluster.Kubeconfig)
			s.WaitExists("job", "stuck")
			install.Kill()
			s.Write("stuck.yaml", flowChart("stuck", "", "timeout: 1h, chartContent: "+chart.Base64()))
		}},
	"A hook fails": {want: []string{"migrate.yaml", "pre-install hook", "status 3", "| login with *** refused", "keelson retry $NS/migrate"},
		before: func(s *harness.Scene) {
			s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: migrate}, stringData: {values.yaml: 'db: " + troubleSecret + "'}}")
			troubleChart("migrate", troubleHook("migrate"), ", failurePolicy: abort, valuesSecrets: [{name: migrate, keys: [values.yaml]}]")(s)
		},
		after: troublePodStatus("migrate", "Failed",
			"restartCount: 0, state: {terminated: {exitCode: 3, message: login with "+troubleSecret+" refused}}")},
	"A hook can't start": {want: []string{"slow.yaml", "Job $NS/slow", "can't pull image app:typo"},
		before: troubleChart("slow", troubleHook("slow"), ", timeout: 1h"), after: troublePodStatus("slow", "Pending", troubleCannotPull)},
	"k3s has claimed a HelmChart": {want: []string{"theirs.yaml", "keelson adopt"},
		before: troubleFile("theirs.yaml", flowChart("theirs", "helmcharts.cattle.io/managed-by: helm-controller",
			"chart: 'https://%{KUBERNETES_API}%/static/charts/theirs-1.0.0.tgz'"))},
	"k3s ignores Keelson's claim": {want: []string{"HelmChart $NS/both", "helm-install-both", "--disable-helm-controller"},
		before: troubleChart("both", troubleMap("both", ""), ""),
		after: func(s *harness.Scene) {
			s.Eventually(func() error {
				for _, record := range s.Records("release") {
					if s.FieldOf(&record, "{.status.helmChart}") == s.Namespace+"/both" {
						return nil
					}
				}
				return fmt.Errorf("the chart has no record")
			})
			s.Apply(`
				apiVersion: batch/v1
				kind: Job
				metadata: {name: helm-install-both, labels: {helmcharts.helm.cattle.io/chart: both, objectset.rio.cattle.io/hash: abc}}
				spec: {suspend: true, template: {spec: {restartPolicy: OnFailure, containers: [{name: helm, image: klipper-helm}]}}}`)
		}},
}

var workloadTroubles = troubles{
	"An image can't be pulled": {want: []string{"the chart's values in pull.yaml", "Deployment $NS/pull", "app:typo", "manifest unknown"},
		before: troubleChart("pull", troubleDeployment("pull", troubleUnscheduled), ""),
		after:  troublePodStatus("pull", "Pending", troubleCannotPull)},
	"A pod fits no node": {want: []string{"fussy.yaml", "didn't match Pod's node affinity/selector"},
		before: troubleFile("fussy.yaml", troubleDeployment("fussy", "nodeSelector: {disk: imaginary}"))},
	"A container keeps crashing": {want: []string{"crash.yaml", "status 2", "| bad key ***", "--previous"},
		before: func(s *harness.Scene) {
			s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: mounted}, stringData: {KEY: " + troubleSecret + "-too}}")
			s.Write("crash.yaml", troubleDeployment("crash", troubleUnscheduled))
		},
		after: troublePodStatus("crash", "Running", "restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, "+
			"lastState: {terminated: {exitCode: 2, message: bad key "+troubleSecret+"-too}}")},
	"A container runs out of memory": {want: []string{"greedy.yaml", "resources.limits.memory"},
		before: troubleFile("greedy.yaml", troubleDeployment("greedy", troubleUnscheduled)),
		after: troublePodStatus("greedy", "Running",
			"restartCount: 1, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}")},
	"A container's configuration is missing": {want: []string{"bare.yaml", "configmap settings not found"},
		before: troubleFile("bare.yaml", troubleDeployment("bare", troubleUnscheduled)),
		after: troublePodStatus("bare", "Pending",
			"restartCount: 0, state: {waiting: {reason: CreateContainerConfigError, message: configmap settings not found}}")},
	"Pods can't be made": {want: []string{"account.yaml", `serviceaccount "absent" not found`},
		before: troubleFile("account.yaml", troubleDeployment("account", "serviceAccountName: absent"))},
	"A volume claim doesn't bind": {want: []string{"claim.yaml", "StorageClass imaginary doesn't exist"},
		before: troubleFile("claim.yaml", troubleClaim("unbound", "imaginary"))},
}
