package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/gitserver"
)

func TestRemoteBasesArePinnedInTheClusterAndHoldUpNothing(t *testing.T) {
	s := harness.New(t)
	server, err := gitserver.Start(gitserver.Options{Dir: t.TempDir()})
	s.Must(err)
	t.Cleanup(server.Close)
	repo, err := server.NewRepo("bases")
	s.Must(err)
	publish := func(value string) {
		_, err := repo.Commit(value, map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": s.Expand(cm("far", value))})
		s.Must(err)
	}
	stateDir := func(name string) string { return "--state-dir=" + filepath.Join(s.Dir, name) }
	publish("1")
	s.Write("app/kustomization.yaml", "resources: ['"+repo.URL+"?ref=main']\ncommonLabels: {a: b}")
	s.Write("plain.yaml", cm("plain", "1")+"\n---\n"+cm("moved", "1"))
	s.Keelson("validate").WantExit(0).WantOutput("add --fetch", "app/kustomization.yaml:2:1: warning: kustomize")
	s.Keelson("sync", stateDir("first")).WantExit(0)
	s.WantExists("configmap", "far")
	version, uid := s.Field("configmap", "far", "{.metadata.resourceVersion}"), s.UID("configmap", "moved")

	t.Log("with no cache, neither a failed fetch nor a branch that has moved changes anything")
	publish("2")
	server.SetDown(true)
	s.Keelson("sync", stateDir("second")).WantExit(1).WantOutput("can't fetch")
	server.SetDown(false)
	s.Keelson("sync", stateDir("second")).WantExit(0)
	s.WantField("configmap", "far", "{.metadata.resourceVersion}", version)

	t.Log("what moves into a base that can't be fetched is not pruned")
	next := map[string]string{"next/kustomization.yaml": "resources: [a.yaml]", "next/a.yaml": s.Expand(cm("gone-far", "1"))}
	_, err = repo.Commit("moved", next)
	s.Must(err)
	s.Write("plain.yaml", cm("plain", "1")+"\n---\n"+cm("moved", "1")+"\n---\n"+cm("gone-far", "1"))
	s.Keelson("sync", stateDir("second")).WantExit(0)
	farUID := s.UID("configmap", "gone-far")
	server.SetDown(true)
	s.Write("plain.yaml", cm("plain", "1")+"\n---\n"+cm("moved", "1"))
	s.Write("next/kustomization.yaml", "resources: ['"+repo.URL+"//next']")
	for range 2 {
		s.Keelson("sync", stateDir("second"), "--prune-delay=1ms").WantExit(1).WantOutput("can't fetch")
	}
	server.SetDown(false)
	s.Keelson("sync", stateDir("second")).WantExit(0)
	s.WantField("configmap", "gone-far", "{.metadata.uid}", farUID)

	t.Log("a build that waits holds up no edit, but does hold the prune of what has moved into it")
	answer := make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
			_, _ = fmt.Fprint(w, s.Expand(cm("moved", "1")+"\n---\n"+cm("late", "1")))
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(slow.Close)
	s.Write("slow/kustomization.yaml", "resources: ['"+slow.URL+"/a.yaml']")
	s.Run("--prune-delay=1ms")
	for _, name := range []string{"edited", "edited-again"} {
		s.Write("plain.yaml", cm("plain", "1")+"\n---\n"+cm(name, "1"))
		s.WaitExists("configmap", name)
	}
	close(answer)
	s.WaitExists("configmap", "late")
	s.WaitGone("configmap", "edited")
	if s.UID("configmap", "moved") != uid {
		t.Error("the object that moved was made anew")
	}
}
