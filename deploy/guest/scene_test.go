//go:build node

package guest

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// scene is one scenario's use of the guest. Its methods end the test when they fail.
type scene struct {
	*testing.T
	machine *machine
}

func (s scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// try fails unless the script succeeds and prints each of the texts.
func (s scene) try(script string, texts ...string) (string, error) {
	output, err := s.machine.exec(script)
	if err != nil {
		return "", fmt.Errorf("%s\n%w\n%s", script, err, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return "", fmt.Errorf("%s\ndid not print %q, but:\n%s", script, text, output)
		}
	}
	return strings.TrimSpace(output), nil
}

// run runs a script once, and returns its output.
func (s scene) run(script string, texts ...string) string {
	s.Helper()
	defer s.announce(script)()
	output, err := s.try(script, texts...)
	s.must(err)
	return output
}

// await runs a script until it succeeds and prints each of the texts, and returns that output.
// Whatever asks the API server is awaited, as an emulated one can stall for minutes.
func (s scene) await(script string, texts ...string) (output string) {
	s.Helper()
	defer s.announce(script)()
	s.eventually(func() (err error) {
		output, err = s.try(script, texts...)
		return err
	})
	return output
}

func (s scene) eventually(check func() error) {
	s.Helper()
	// Each check takes processor time from what it waits for, hence the long pause.
	for deadline := time.Now().Add(s.machine.patience); ; time.Sleep(3 * time.Second) {
		err := check()
		if err == nil || s.machine.qemu.Ended() || time.Now().After(deadline) {
			s.must(err)
			return
		}
	}
}

// announce logs a step when it ends, so that a long run shows where it is.
func (s scene) announce(script string) (done func()) {
	began := time.Now()
	first, _, _ := strings.Cut(strings.TrimSpace(script), "\n")
	return func() {
		s.Helper()
		s.Logf("%4.0fs  %s", time.Since(began).Seconds(), first)
	}
}

// equal compares all of the output of a script's first success.
func (s scene) equal(script, want string) {
	s.Helper()
	if got := s.await(script); got != want {
		s.Fatalf("%s\nprinted %q, want %q", script, got, want)
	}
}

// write replaces a file in one step. The tabs that indent the text in Go are dropped.
func (s scene) write(path, text string) {
	s.Helper()
	s.run(fmt.Sprintf("path=%s\nmkdir -p ${path%%/*}\ncat >/root/new <<-'EOF'\n%s\nEOF\nmv /root/new $path", path, strings.TrimSpace(text)))
}

// startKeelson starts this checkout's service with the settings given.
func (s scene) startKeelson(settings string) {
	s.Helper()
	s.installKeelson()
	s.write("/etc/keelson/config.yaml.d/test.yaml", settings)
	s.run("systemctl enable --now keelson")
}

func (s scene) installKeelson() {
	s.Helper()
	s.run("[ -e /usr/bin/keelson ] || dpkg --install /mnt/packages/keelson.deb")
}

// installCNI gives the node a pod network without Keelson's help.
func (s scene) installCNI() {
	s.Helper()
	s.run("install -D /mnt/charts/cni/bridge.conflist /etc/cni/net.d/bridge.conflist")
	s.await(nodeReady, "True")
}

// pack puts an archive of a chart in the static directory.
func (s scene) pack(chart string) {
	s.Helper()
	s.run(fmt.Sprintf("tar --create --gzip --file /etc/keelson/static/charts/%s-1.0.0.tgz --directory /mnt/charts %[1]s", chart))
}

// reset leaves the next scenario a cluster with no Keelson and no release, and a package as newly installed.
func (s scene) reset() {
	s.Helper()
	s.installKeelson()
	// A reload of systemd is slow, and the next enable does one.
	s.run(`systemctl stop keelson
		systemctl disable --no-reload keelson
		rm -rf /etc/keelson/{config.yaml.d,manifests,static/charts}/* /etc/systemd/system/keelson.service.d /var/lib/keelson`)
	s.await("keelson leave")
	s.await(`kubectl delete helmcharts,deployments,daemonsets,jobs,secrets --all --wait=false
		kubectl delete service,configmap web hello --ignore-not-found`)
	s.await(`[ -z "$(kubectl get pods --all-namespaces --output name)" ]`)
}

// explain logs what a reader of a failure needs, as the guest is gone by then.
func (s scene) explain() {
	output, err := s.machine.exec(`set +e -x
		systemctl --failed
		kubectl get nodes,pods --all-namespaces --output wide
		kubectl get events --all-namespaces --sort-by .lastTimestamp | tail -n 30
		keelson doctor
		journalctl --lines 40 --unit keelson
		journalctl --lines 20 --unit 'kube*' --unit etcd --unit containerd`)
	s.Logf("the guest's state (error: %v):\n%s", err, output)
}
