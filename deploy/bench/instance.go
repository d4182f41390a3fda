package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// instance is a Keelson instance with its folders and a namespace of the same name.
type instance struct {
	*bench
	name, root string
	kubeconfig string
}

func instanceName(number int) string { return fmt.Sprintf("instance%03d", number) }

func (b *bench) newInstance() *instance {
	b.instances++
	s := &instance{bench: b, name: instanceName(b.instances), kubeconfig: b.cluster.Kubeconfig}
	s.root = filepath.Join(b.dir, s.name)
	check(os.MkdirAll(s.path("manifests"), 0o755))
	check(b.send(create("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, s.name))))
	return s
}

func (s *instance) path(parts ...string) string {
	return filepath.Join(append([]string{s.root}, parts...)...)
}

func (s *instance) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Env = []string{"HOME=" + s.root, "PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + s.kubeconfig, "HELM_NAMESPACE=" + s.name,
		"KEELSON_CONFIG=" + os.DevNull, "KEELSON_KUBECONFIG=" + s.kubeconfig, "KEELSON_INSTANCE=" + s.name, "KEELSON_TIMEOUT=1h",
		"KEELSON_MANIFESTS_DIR=" + s.path("manifests"),
		"KEELSON_STATIC_DIR=" + filepath.Join(s.dir, "static"), "KEELSON_STATE_DIR=" + s.path("state")}
	return cmd
}

// usage is what a program took, its children included.
type usage struct {
	took, cpu time.Duration
	// served is the CPU time of the API server and etcd meanwhile.
	served time.Duration
	peak   float64
}

func (u usage) plus(other usage) usage {
	return usage{took: u.took + other.took, cpu: u.cpu + other.cpu, served: u.served + other.served, peak: max(u.peak, other.peak)}
}

// sessionEnvironment is what systemd-run needs to find the user's service manager.
func sessionEnvironment() []string {
	return []string{"XDG_RUNTIME_DIR=" + os.Getenv("XDG_RUNTIME_DIR"), "DBUS_SESSION_BUS_ADDRESS=" + os.Getenv("DBUS_SESSION_BUS_ADDRESS")}
}

func (s *instance) exec(program string, args ...string) usage {
	return s.execExpecting(0, program, args)
}

// execDiffering runs a diff that must find a difference.
func (s *instance) execDiffering(program string, args ...string) usage {
	return s.execExpecting(1, program, args)
}

func (s *instance) execExpecting(status int, program string, args []string) usage {
	cmd := s.command(program, args...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	served, began := cpuOf(s.controlPlane...), time.Now()
	check(cmd.Start())
	p := sample(cmd.Process.Pid)
	_ = cmd.Wait() // ProcessState has the outcome.
	took := time.Since(began)
	p.done.Store(true)
	if cmd.ProcessState.ExitCode() != status {
		check(fmt.Errorf("%s %s: %s\n%s", filepath.Base(program), args[0], cmd.ProcessState, output.Bytes()[max(output.Len()-2000, 0):]))
	}
	return usage{took: took, cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(),
		served: cpuOf(s.controlPlane...) - served, peak: float64(p.peak.Load())}
}

func (s *instance) sync() usage { return s.exec(s.keelson, "sync") }

func (s *instance) run(flags ...string) *process {
	return s.launch(s.command(s.keelson, append([]string{"run"}, flags...)...))
}

// launch starts a daemon, which is stopped when the scenario ends at the latest.
func (s *instance) launch(cmd *exec.Cmd) *process {
	check(cmd.Start())
	p := sample(cmd.Process.Pid)
	p.stop = func() {
		p.done.Store(true)
		if cmd.ProcessState == nil {
			_ = cmd.Process.Signal(syscall.SIGTERM)
			_ = cmd.Wait()
		}
	}
	s.cleanup = append(s.cleanup, p.stop)
	return p
}

// awaitApplied waits until that many of the instance's records of a kind are applied.
func (s *instance) awaitApplied(kind string, want int) {
	for deadline := time.Now().Add(time.Hour); time.Now().Before(deadline); {
		applied := 0
		took := timed(func() {
			for _, record := range s.list("/apis/keelson.io/v1/" + kind + "?labelSelector=keelson.io/instance=" + s.name) {
				if record.Status.State == "Applied" {
					applied++
				}
			}
		})
		if applied == want {
			return
		}
		// Looking must leave the API server time for the work that is awaited.
		s.sleep(max(time.Second, 5*took))
	}
	check(fmt.Errorf("%s has fewer than %d %s applied", s.name, want, kind))
}

// endState is the instance's objects and deployed releases, with its name taken out.
func (s *instance) endState() map[string]string {
	state := map[string]string{}
	for _, kind := range []string{
		"/api/v1/namespaces/%s/configmaps", "/apis/apps/v1/namespaces/%s/deployments", "/api/v1/namespaces/%s/serviceaccounts",
	} {
		for _, o := range s.list(fmt.Sprintf(kind, s.name)) {
			state[kind+"/"+o.Metadata.Name] = strings.ReplaceAll(fmt.Sprint(o.Data, string(o.Spec)), s.name, "")
		}
	}
	for _, o := range s.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions") {
		if strings.HasSuffix(o.Metadata.Name, "."+s.name+".test") {
			state[strings.ReplaceAll(o.Metadata.Name, s.name, "")] = strings.ReplaceAll(string(o.Spec), s.name, "")
		}
	}
	for _, o := range s.list("/api/v1/namespaces/" + s.name + "/secrets?labelSelector=owner=helm,status=deployed") {
		state[o.Metadata.Name] = "deployed"
	}
	return state
}

func sameEndState(a, b *instance) {
	if x, y := a.endState(), b.endState(); len(x) == 0 || !maps.Equal(x, y) {
		check(fmt.Errorf("%s and %s ended differently, with %d and %d objects", a.name, b.name, len(x), len(y)))
	}
}
