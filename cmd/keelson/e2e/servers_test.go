package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

func runServer(s *harness.Scene, name string, flags ...string) *harness.Daemon {
	return s.Run(append([]string{"--leader-elect", "--server-name", name, "--prune-removed", quickPrune}, flags...)...)
}

// waitCopies waits until that many servers have told what their directories hold.
func waitCopies(s *harness.Scene, servers int) {
	s.Eventually(func() error {
		told := 0
		for _, record := range s.Records("source") {
			if s.FieldOf(&record, "{.status.shared}") == "true" {
				told++
			}
		}
		if told != servers {
			return fmt.Errorf("%d servers have told, not %d", told, servers)
		}
		return nil
	})
}

func TestAnOlderServerTakesOverAndUndoesNothing(t *testing.T) {
	newer := harness.New(t)
	older := newer.Peer()
	chartAt := func(s *harness.Scene, version, content string) string {
		url := s.Chart("app", version, harness.Files{"templates/a.yaml": cm("from-chart", content)}).Publish()
		return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: $NS}\nspec: {chart: '" + url + "'}\n"
	}
	newer.Write("a.yaml", cm("a", "new")+cm("only-new", "1"))
	newer.Write("extra.yaml", cm("extra", "1"))
	newer.Write("chart.yaml", chartAt(newer, "1.0.0", "new"))
	older.Write("a.yaml", cm("a", "old"))
	older.Write("chart.yaml", chartAt(older, "1.0.0", "old"))

	// With so long a Lease, only a handover lets the second lead within the test.
	first := runServer(newer, "one", "--lease-duration=1h", "--listen", newer.FreeAddress())
	newer.WaitHistory("app", "deployed")
	second := runServer(older, "two", "--lease-duration=1h", "--listen", older.FreeAddress())
	second.WaitLog("standing by")
	waitCopies(newer, 2)
	newer.Eventually(func() error {
		for _, name := range []string{"tls/ca.crt", "token"} {
			if newer.Read(filepath.Join(newer.StateDir, name)) != older.Read(filepath.Join(older.StateDir, name)) {
				return fmt.Errorf("the servers' %s differ", name)
			}
		}
		return nil
	})

	first.Stop()
	second.WaitLog("now the leader")
	waitFile(older, "a.yaml", "Applied", "servers disagree", "one:", "two:")
	waitFile(older, "extra.yaml", "Applied", "servers disagree")
	second.WaitLog("servers disagree", "archive")
	pruneTrip(older)
	older.WantField("cm", "a", "{.data.k}", "new")
	older.WantField("cm", "from-chart", "{.data.k}", "new")
	older.WantExists("cm", "only-new")
	older.WantExists("cm", "extra")
	older.WantHistory("app", "deployed")

	t.Log("a deliberate downgrade works")
	older.Write("a.yaml", cm("a", "oldest"))
	older.Write("chart.yaml", chartAt(older, "0.9.0", "oldest"))
	older.WaitField("cm", "a", "{.data.k}", "oldest")
	older.WaitField("cm", "from-chart", "{.data.k}", "oldest")
	older.WaitGone("cm", "only-new")
}

func TestALeaderThatLostItsLeaseStopsWriting(t *testing.T) {
	one := harness.New(t)
	two := one.Peer()
	one.Write("a.yaml", cm("a", "1"))
	two.Write("a.yaml", cm("a", "1"))
	first := runServer(one, "one", "--lease-duration=6s")
	waitFile(one, "a.yaml", "Applied")
	second := runServer(two, "two", "--lease-duration=6s")
	waitCopies(one, 2)

	t.Log("the standby is upgraded first, and the leader freezes")
	two.Write("a.yaml", cm("a", "2"))
	first.Signal(syscall.SIGSTOP)
	two.WaitField("cm", "a", "{.data.k}", "2")

	writes := one.WritesDuring(func() {
		one.Write("late.yaml", cm("late", "1"))
		first.Signal(syscall.SIGCONT)
		first.WaitLog("standing by")
		roundTrip(two, "1")
	})
	for _, w := range writes {
		if w.Resource != "sources" && w.Resource != "leases" {
			t.Errorf("the former leader wrote: %s", w)
		}
	}

	second.Kill()
	one.WaitExists("cm", "late")
	waitFile(one, "a.yaml", "Applied", "servers disagree")
	one.WantField("cm", "a", "{.data.k}", "2")
}

func TestTwoUnelectedDaemonsNoticeEachOther(t *testing.T) {
	one := harness.New(t)
	two := one.Peer()
	one.Write("a.yaml", cm("a", "one"))
	two.Write("a.yaml", cm("a", "two"))
	first := one.Run("--drift=correct")
	waitFile(one, "a.yaml", "Applied")
	if one.Exists("lease", "kube-system/"+one.Instance) {
		t.Error("a single server took a Lease")
	}
	second := two.Run("--drift=correct")
	first.WaitLog("another Keelson")
	second.WaitLog("another Keelson")
	second.WaitLog("standing by")
	version := one.Field("cm", "a", "{.metadata.resourceVersion}")
	roundTrip(one, "1")
	one.WantField("cm", "a", "{.metadata.resourceVersion}", version)
	one.WantField("cm", "a", "{.data.k}", "one")
}

// pluginKubeconfig makes the scene's Keelson get its token from a script.
func pluginKubeconfig(s *harness.Scene, script string) {
	plugin := filepath.Join(s.Dir, "plugin")
	s.Must(os.WriteFile(plugin, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	useKubeconfig(s, s.Cluster.Config.Host, s.Cluster.Config.CAData, s.Cluster.Config.CAFile,
		fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1, command: %q, interactiveMode: Never}", plugin))
}

func TestACredentialPluginRunsOnceAndCannotStall(t *testing.T) {
	s := harness.New(t)
	for i := range 5 {
		s.Write(fmt.Sprintf("%d.yaml", i), cm(fmt.Sprint("c", i), "1"))
	}
	runs := filepath.Join(s.Dir, "runs")
	s.Write(runs+".json", fmt.Sprintf(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", `+
		`"status": {"clientCertificateData": %q, "clientKeyData": %q}}`, s.User.Config.CertData, s.User.Config.KeyData))
	pluginKubeconfig(s, fmt.Sprintf("echo run >> %s; cat %[1]s.json", runs))
	s.SyncWithoutDiff("the test counts the plugin's runs").WantExit(0)
	if n := strings.Count(s.Read(runs), "run"); n != 1 {
		t.Errorf("the plugin ran %d times", n)
	}

	pluginKubeconfig(s, "exec sleep 600")
	s.SyncWithoutDiff("the plugin hangs, and a diff would wait as long again").WantExit(2).WantOutput("credential plugin", "gave no answer")
}
