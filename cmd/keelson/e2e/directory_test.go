package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"keelson.io/keelson/cmd/internal/harness"
)

func TestSyncAppliesADirectoryAndThenWritesNothing(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "1")+"---\n# nothing here\n"+workload("Deployment", "web", "web", "replicas: 1"))
	s.Write("sub/a.yaml", cm("same-base-name", "1"))
	s.Write("Odd name_ü.x.YML", "\ufeff"+strings.ReplaceAll(cm("odd", "1"), "\n", "\r\n"))
	s.Write("list.json",
		`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", `+
			`"kind": "ConfigMap", "metadata": {"name": "listed", "namespace": "$NS"}}]}`)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(s.Expand(cm("wide", "1")))) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	s.WriteBytes("wide.yaml", wide)
	s.Write("exported.yaml", `
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: exported, namespace: $NS, resourceVersion: "42", uid: 5e1f, creationTimestamp: null}`)
	for _, ignored := range []string{".hidden.yaml", ".git/x.yaml", "a.yaml.swp", "skipped.yaml", "disabled.yaml"} {
		s.Write(ignored, cm("ignored", "1"))
	}
	s.Write("skipped.yaml.skip", "")

	s.Keelson("sync", "--disable", "disabled").WantExit(0).WantOutput("6 files, 0 charts: 6 applied")
	for _, name := range []string{"a", "same-base-name", "odd", "listed", "wide", "exported"} {
		s.WantExists("cm", name)
	}
	s.WantGone("cm", "ignored")
	s.Kubectl("get", "manifests", "-l", "keelson.io/instance="+s.Instance).WantExit(0).WantOutput("FILE", "STATE", "sub/a.yaml", "Applied")
	s.Kubectl("get", "events", "-n", "default", "--field-selector", "involvedObject.name="+manifestOf(s, "a.yaml").GetName()).
		WantOutput("created ConfigMap")

	// Health moves on between the two passes, and that is no reason to write.
	s.WaitField("deployment", "web", "{.status.readyReplicas}", "1")
	s.WantNoWrites(func() {
		if result := s.Keelson("sync", "--disable", "disabled").WantExit(0); result.Stderr != "" {
			t.Errorf("an idle pass logged:\n%s", result.Stderr)
		}
	})

	s.Keelson("sync", "--disable", "disabled,sub", quickPrune).WantExit(0)
	s.WantGone("cm", "same-base-name")
	s.Read("sub/a.yaml")
}

func TestARestartIsSilent(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "1")+pvc("data")+workload("Deployment", "web", "web", "replicas: 1"))
	s.Write("broken.yaml", "kind: [")
	s.Write("unready.yaml", "apiVersion: v1\nkind: Service\nspec: {ports: [{port: 80}]}\n"+
		"metadata: {name: unready, namespace: $NS, annotations: {keelson.io/wait-for: Never}}\n")
	first := s.Run()
	waitFile(s, "unready.yaml", "Applied", "waiting for condition Never")
	waitFileReady(s, "a.yaml", "True")
	waitFile(s, "broken.yaml", "Failed")
	first.Stop()

	var second *harness.Daemon
	writes := s.WritesDuring(func() {
		second = s.Run()
		roundTrip(s, "1")
		second.Stop()
	})
	for _, w := range writes {
		if !strings.HasPrefix(w.Name, "round-trip") && w.Resource != "sources" && w.Resource != "events" {
			t.Errorf("the restart wrote: %s", w)
		}
	}
	if lines := second.LogLines(""); len(lines) > len(second.LogLines("round-trip.yaml"))+1 || strings.Contains(second.Log(), "broken") {
		t.Errorf("the restart logged:\n%s", second.Log())
	}
}

func TestTheDaemonFollowsFilesHoweverTheyArrive(t *testing.T) {
	s := harness.New(t)
	s.Must(os.Remove(s.ManifestsDir))
	d := s.Run(quickPrune)
	d.WaitLog("error", s.ManifestsDir)

	t.Log("the directory comes into being")
	s.Write("deep/er/a.yaml", cm("a", "1")+cm("b", "1"))
	s.WaitField("cm", "b", "{.data.k}", "1")
	uid := s.UID("cm", "b")

	t.Log("a copy stalls halfway, where the file happens to parse")
	slow, err := os.OpenFile(s.Path("deep/er/a.yaml"), os.O_WRONLY|os.O_TRUNC, 0)
	s.Must(err)
	_, err = slow.WriteString(s.Expand(cm("a", "2")))
	s.Must(err)
	roundTrip(s, "1")
	s.WantField("cm", "a", "{.data.k}", "1")
	_, err = slow.WriteString(s.Expand(cm("b", "2")))
	s.Must(err)
	s.Must(slow.Close())
	s.WaitField("cm", "b", "{.data.k}", "2")

	t.Log("the file is a link into a store, and its target changes")
	target := filepath.Join(s.Dir, "store", "c.yaml")
	s.Write(target, cm("c", "1"))
	s.Must(os.Symlink(target, s.Path("c.yaml")))
	s.WaitField("cm", "c", "{.data.k}", "1")
	s.Write(target, cm("c", "2"))
	s.WaitField("cm", "c", "{.data.k}", "2")

	t.Log("the whole directory is swapped for a ConfigMap volume, which is then updated")
	next := filepath.Join(s.Dir, "next")
	s.Write(filepath.Join(next, "..v1", "moved.yaml"), cm("a", "3")+cm("b", "3"))
	s.Must(os.Symlink("..v1", filepath.Join(next, "..data")))
	s.Must(os.Symlink("..data/moved.yaml", filepath.Join(next, "moved.yaml")))
	s.Rename(s.ManifestsDir, filepath.Join(s.Dir, "old"))
	s.Rename(next, s.ManifestsDir)
	s.WaitField("cm", "b", "{.data.k}", "3")
	s.Write("..v2/moved.yaml", cm("a", "4")+cm("b", "4"))
	s.Must(os.Symlink("..v2", s.Path("..data_tmp")))
	s.Rename("..data_tmp", "..data")
	s.WaitField("cm", "b", "{.data.k}", "4")

	if s.UID("cm", "b") != uid {
		t.Error("b was deleted and made again")
	}
	waitNoFile(s, "deep/er/a.yaml")
	waitFile(s, "c.yaml", "Orphaned")
}

func TestABrokenFileIsReportedOnceAndHoldsUpNoOther(t *testing.T) {
	s := harness.New(t)
	s.Write("a.yaml", cm("a", "1")+cm("b", "1"))
	d := s.Run(quickPrune)
	s.WaitExists("cm", "b")

	s.Write("a.yaml", cm("a", "2")+"---\nkind: ConfigMap\n\tbad: tab\n")
	s.Write("invalid.yaml", cm("fine", "1")+`---
apiVersion: v1
kind: Service
metadata: {name: wrong, namespace: $NS}
spec: {ports: [{port: 99999}]}
---
apiVersion: v1
kind: Secret
metadata: {name: leaky, namespace: $NS}
data: {pin: 31415926}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: old, namespace: $NS}
`)
	waitFile(s, "a.yaml", "Failed", "a.yaml:8")
	waitFile(s, "invalid.yaml", "Failed", "invalid.yaml:7: Service $NS/wrong",
		"between 1 and 65535", "Secret $NS/leaky", "networking.k8s.io/v1")
	s.WantExists("cm", "fine")
	// By the third try, the failures are too old to be one change with the prune.
	s.Eventually(func() error { return wantTries(s, "wrong", 3) })
	pruneTrip(s)
	s.WantField("cm", "a", "{.data.k}", "1")
	s.WantExists("cm", "b")

	for _, file := range []string{`"file":"a.yaml"`, `"file":"invalid.yaml"`} {
		if lines := d.LogLines(`"level":"error"`, file); len(lines) != 1 {
			t.Errorf("%s was reported %d times", file, len(lines))
		}
	}
	d.Stop()
	result := s.Keelson("sync").WantExit(1).WantOutput("a.yaml:8", "invalid.yaml:7")
	if all := d.Log() + result.Stdout + s.FieldOf(manifestOf(s, "invalid.yaml"), "{.status}"); strings.Contains(all, "31415926") {
		t.Errorf("a Secret's value got out:\n%s", all)
	}
}

func wantTries(s *harness.Scene, name string, least int) error {
	for _, w := range s.Writes() {
		if w.Name == name {
			least--
			if least == 0 {
				return nil
			}
		}
	}
	return fmt.Errorf("%s has yet to be tried %d more times", name, least)
}

func TestSyncSaysWhyItCannotStart(t *testing.T) {
	s := harness.New(t)
	s.Keelson("sync", "--manifests-dir", filepath.Join(s.Dir, "absent")).WantExit(2).WantOutput("absent")
	s.Keelson("sync", "--kubeconfig", filepath.Join(s.Dir, "no-kubeconfig")).WantExit(2).WantOutput("no-kubeconfig")
}
