//go:build node

// Package guest tests Keelson's package and image on a real node: a virtual
// machine with systemd, containerd, a kubelet and a control plane.
package guest

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"
)

var (
	debian   = flag.String("debian", "", "the folder that debian.sh printed")
	packages = flag.String("packages", "", "the folder that packages.sh filled")
)

func TestNode(t *testing.T) {
	if *debian == "" || *packages == "" || runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Fatal("run this test with `make test-node`, on Debian or Ubuntu for amd64")
	}
	patience, err := time.ParseDuration(cmp.Or(os.Getenv("KEELSON_TEST_PATIENCE"), "10m"))
	if err != nil {
		t.Fatalf("KEELSON_TEST_PATIENCE: %v", err)
	}
	m := &machine{debian: *debian, dir: t.TempDir(), patience: patience}
	s := scene{t, m}
	s.must(m.makeDisks(t.Context(), *packages))
	t.Cleanup(func() { s.must(m.powerOff()) })
	s.must(m.powerOn())
	s.explained(startCluster)

	ran := false
	for _, scenario := range []struct {
		name string
		play func(scene)
	}{
		{"Bootstrap", bootstrapInstallsTheCNI},
		{"Tutorial", tutorialWorks},
		{"StaticChart", staticChartRunsPods},
		{"Job", jobFetchesItsChart},
		{"Rollback", crashingUpgradeIsRolledBack},
		{"Package", packageFromUpgradeToPurge},
		{"InCluster", chartRunsKeelsonInTheCluster},
		{"PowerCut", upgradeOutlastsAPowerCut},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			scene{t, m}.explained(func(s scene) {
				if ran {
					s.reset()
				}
				ran = true
				scenario.play(s)
				// Restart=always would hide a crash, or a watchdog that is not fed.
				s.equal("systemctl show keelson --property NRestarts --value", "0")
			})
		})
	}
	if !ran {
		t.Error("no scenario has that name")
	}
}

func (s scene) explained(play func(scene)) {
	defer func() {
		if s.Failed() {
			s.explain()
		}
	}()
	play(s)
}

const (
	manifest  = "/etc/keelson/manifests/web.yaml"
	nodeReady = `kubectl get node node --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'`
	webPage   = "curl --silent --show-error --connect-timeout 3 --max-time 10 10.43.0.80"
	webPods   = "kubectl get pods --selector app=web --output 'jsonpath={.items[*].metadata.uid}'"
	mainPID   = "systemctl show keelson --property MainPID --value"
	// revisions prints Helm's records of the release web, such as "1:superseded 2:deployed ".
	revisions = `kubectl get secrets --selector owner=helm,name=web \
		--output 'jsonpath={range .items[*]}{.metadata.labels.version}:{.metadata.labels.status} {end}'`
	jobMode = `
		helm-mode: job
		job-image: keelson.io/keelson:dev
		listen: :8443`
)

// web is a HelmChart for the chart of that name in testdata. Both arguments are the inside of a YAML flow map.
func web(annotations, values string) string {
	return `
		apiVersion: helm.cattle.io/v1
		kind: HelmChart
		metadata: {name: web, namespace: default, annotations: {` + annotations + `}}
		spec:
		  chart: https://%{KUBERNETES_API}%/static/charts/web-1.0.0.tgz
		  timeout: 20m
		  valuesContent: '{` + values + `}'`
}

// deployWeb returns once a pod answers with "first page", and Keelson says that all is well.
func (s scene) deployWeb(annotations string) {
	s.Helper()
	s.pack("web")
	s.write(manifest, web(annotations, "page: first page"))
	s.await(webPage, "first page")
	s.await("keelson status", "default/web")
}

func startCluster(s scene) {
	s.equal("ls /sys/class/net", "lo")
	s.run("bash /mnt/setup.sh")
	s.run("systemctl enable --now cluster.target")
	s.await("kubectl label node node node-role.kubernetes.io/control-plane=true")
	s.await("kubectl create clusterrolebinding pod-logs --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client")
	s.await("kubectl get serviceaccount/default configmap/kube-root-ca.crt")
}

// bootstrapInstallsTheCNI needs a node that has had no CNI, so it comes first.
func bootstrapInstallsTheCNI(s scene) {
	s.startKeelson(jobMode)
	s.equal(nodeReady, "False")
	s.pack("cni")
	s.write("/etc/keelson/manifests/cni.yaml", `
		apiVersion: helm.cattle.io/v1
		kind: HelmChart
		metadata: {name: cni, namespace: default}
		spec:
		  chart: https://%{KUBERNETES_API}%/static/charts/cni-1.0.0.tgz
		  bootstrap: true`)
	s.await(nodeReady, "True")
	s.await("keelson status", "default/cni")
	s.await(jobPod("cni", "{.status.phase} {.status.podIP}"), "Succeeded 10.0.0.1")
}

func jobPod(chart, fields string) string {
	return fmt.Sprintf("kubectl get pods --selector job-name=helm-install-%s --output 'jsonpath={range .items[*]}%s{end}'", chart, fields)
}

func staticChartRunsPods(s scene) {
	s.installCNI()
	s.startKeelson("")
	s.pack("web")
	s.write(manifest, web("", ""))
	s.await(webPage, "default page")

	s.run(`cd "$(mktemp -d)" # Replace the archive under its name.
		cp -R /mnt/charts/web .
		sed -i 's/default page/repacked page/' web/values.yaml
		tar --create --gzip --file /etc/keelson/static/charts/web-1.0.0.tgz web`)
	s.await(webPage, "repacked page")
	s.await("keelson status", "default/web", "revision 2")
	s.await("helm list --deployed", "web-1.0.0")
	s.await("keelson doctor", "nothing is wrong")
}

func jobFetchesItsChart(s scene) {
	s.installCNI()
	s.startKeelson(jobMode)
	// A rule with no target only counts.
	s.run("iptables --insert INPUT --source 10.42.0.0/24 --protocol tcp --dport 8443")
	s.deployWeb("")
	s.await(jobPod("web", "{.status.phase} {.status.podIP}"), "Succeeded 10.42.0.")
	s.run("iptables-save --counters | grep '^.[1-9].* --dport 8443'")
	s.await(`bindings=$(kubectl get clusterrolebindings --output name); [[ $bindings != *keelson-job* ]]`)

	s.write(manifest, "")
	s.await(`left=$(kubectl get helmcharts,deployments --output name); [ -z "$left" ]`)
	s.equal(revisions, "")
}

func crashingUpgradeIsRolledBack(s scene) {
	const (
		gated    = `keelson.io/rollback-on-failure: "true", keelson.io/ready-within: `
		crashing = "page: second page, crash: true"
	)
	s.installCNI()
	s.startKeelson("")
	s.deployWeb("")

	// The rollback ends the crash loop, so the limit is short only once doctor has seen it.
	s.write(manifest, web(gated+"1h", crashing))
	s.await("! keelson doctor", "crash loop", "status 3", "the database is missing")
	s.equal(revisions, "1:superseded 2:deployed")
	s.write(manifest, web(gated+"1m", crashing))
	s.await("! keelson status", "revision 2 was not ready", "rolled back")
	s.await(webPage, "first page")
	s.await(revisions, "1:superseded 2:failed 3:deployed")

	s.write(manifest, web(gated+"1h", "page: mended page"))
	s.await(webPage, "mended page")
	s.await("keelson status", "revision 4")
}

func packageFromUpgradeToPurge(s scene) {
	s.installCNI()
	s.run("dpkg --purge keelson; dpkg --install /mnt/packages/released.deb")
	s.run("! systemctl is-active keelson", "inactive")
	s.run("echo 'cluster-name: harbour' >>/etc/keelson/config.yaml; systemctl enable --now keelson")
	s.deployWeb("")
	pods, released := s.await(webPods), s.run("keelson version")

	s.run("dpkg --force-confold --install /mnt/packages/keelson.deb")
	current := s.run("keelson version")
	if current == released {
		s.Fatalf("both packages hold %s", current)
	}
	s.equal(`"/proc/$(`+mainPID+`)/exe" version`, current)
	s.run("keelson config", "harbour")
	s.await("systemctl show keelson --property StatusText --value", "1 file, 1 chart: 2 applied")
	s.equal(revisions, "1:deployed")
	s.equal(webPods, pods)
	s.write(manifest, web("", "page: second page"))
	s.await(webPage, "second page")

	reloadKeepsTheProcess(s)

	s.run("dpkg --remove keelson")
	s.run("! pgrep --exact keelson")
	s.run("dpkg --install /mnt/packages/keelson.deb")
	s.equal("systemctl is-enabled keelson", "enabled")
	s.run("systemctl start keelson; dpkg --purge keelson")
	s.run("! pgrep --exact keelson")
	s.equal("find /etc/systemd /usr/lib/systemd /usr/bin /etc/keelson -name keelson.service -o -name config.yaml", "")
	s.run("ls " + manifest + " /var/lib/keelson")
	s.run(webPage, "second page")
}

func reloadKeepsTheProcess(s scene) {
	const metrics = "curl --silent --show-error --fail --max-time 30 --oauth2-bearer sesame 10.0.0.1:9090/metrics"
	// The settings below are good only if the reload's check sees this credential.
	s.write("/root/status-token", "sesame")
	s.write("/etc/systemd/system/keelson.service.d/credentials.conf", "[Service]\nLoadCredential=status-token:/root/status-token")
	s.run("systemctl daemon-reload; systemctl restart keelson")
	pid := s.run(mainPID)

	s.write("/etc/keelson/config.yaml.d/test.yaml", "status-listen: :9090")
	s.run("systemctl reload keelson")
	s.await(metrics, "keelson_healthy 1")

	s.write("/etc/keelson/config.yaml.d/test.yaml", "status-lisen: :9091")
	s.run("! systemctl reload keelson")
	s.await("journalctl --unit keelson --lines 20", "test.yaml:1")
	s.run(metrics, "keelson_healthy 1")
	s.equal(mainPID, pid)
	s.run("rm /etc/keelson/config.yaml.d/test.yaml")
}

func chartRunsKeelsonInTheCluster(s scene) {
	const (
		commit = "cd /srv/git/site; git add .; git commit --quiet --message change"
		leader = "kubectl get lease keelson --namespace kube-system --output 'jsonpath={.spec.holderIdentity}'"
	)
	s.installCNI()
	s.installKeelson()
	s.write("/srv/www/cgi-bin/git", `
		#!/bin/sh
		GIT_PROJECT_ROOT=/srv/git GIT_HTTP_EXPORT_ALL=1 exec git http-backend`)
	s.run(`chmod +x /srv/www/cgi-bin/git
		systemd-run --unit git-server busybox httpd -f -p 10.0.0.1:8000 -h /srv/www
		git init --quiet --initial-branch main /srv/git/site
		mkdir /srv/git/site/charts
		cp -R /mnt/charts/web /srv/git/site/charts`)
	s.write("/srv/git/site/web.yaml", web("", "page: first page"))
	s.run("sed -i s/web-1.0.0.tgz/web/ /srv/git/site/web.yaml; " + commit)

	s.await(`helm upgrade --install keelson /mnt/charts/keelson --namespace kube-system \
		--set-string config.git-url=http://10.0.0.1:8000/cgi-bin/git/site,config.git-interval=10s`)
	s.await(webPage, "first page")
	s.await("kubectl get deployment keelson --namespace kube-system --output 'jsonpath={.status.readyReplicas}'", "2")
	s.await("keelson status", "default/web")

	s.await(`holder=$(`+leader+`) # Delete the leader's pod.
		kubectl delete pod "${holder%%/*}" --namespace kube-system`, "deleted")
	s.run("sed -i 's/first page/second page/' /srv/git/site/web.yaml; " + commit)
	s.await(webPage, "second page")
	s.await("keelson status", "revision 2")

	s.await("keelson leave")
	s.await(`pods=$(kubectl get pods --namespace kube-system --output name); [ -z "$pods" ]`)
	s.run(webPage, "second page")
}

func upgradeOutlastsAPowerCut(s scene) {
	const hookUID = "kubectl get job gate --output 'jsonpath={.metadata.uid}'"
	s.installCNI()
	s.startKeelson("")
	s.deployWeb("")
	s.write(manifest, web("", "page: second page, gate: true"))
	s.await("kubectl logs job/gate", "waiting")
	s.equal(revisions, "1:deployed 2:pending-upgrade")
	hook := s.await(hookUID)

	// The CNI's cache is not synced, and an empty file in it keeps a pod from ever starting again.
	s.run("sync")
	s.must(s.machine.powerOff())
	s.must(s.machine.powerOn())
	// This waits for the start that the boot has begun, and takes no processor time from it.
	s.await("systemctl start cluster.target")

	s.await(revisions, "1:deployed 2:pending-upgrade")
	s.run("touch /srv/gate/open")
	s.await(webPage, "second page")
	s.await("keelson status", "revision 2")
	s.equal(revisions, "1:superseded 2:deployed")
	s.equal(hookUID, hook)
}
