package status

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"keelson.io/keelson/sync/internal/peer"
	"keelson.io/keelson/sync/internal/reconcile"
)

// DaemonView is what a daemon knows and may be unable to put in the cluster. The daemon
// keeps it in its state directory, for keelson status on the same host.
type DaemonView struct {
	// Cluster is the API server's URL.
	Cluster  string    `json:"cluster"`
	Checked  time.Time `json:"checked,omitzero"`
	Problems []string  `json:"problems,omitempty"`
}

// viewFile is a DaemonView and the process whose it is.
type viewFile struct {
	DaemonView
	Process peer.Writer `json:"process"`
}

func viewPath(stateDir, instance string) string {
	return filepath.Join(stateDir, "view-"+instance+".json")
}

// Save replaces the instance's view in the state directory. If that fails, an older view is removed.
func (v DaemonView) Save(stateDir, instance string) error {
	v.Problems = allRedacted(v.Problems)
	data, err := json.Marshal(viewFile{v, peer.Self(true)})
	path := viewPath(stateDir, instance)
	if err == nil {
		err = os.MkdirAll(stateDir, 0o700)
	}
	if err == nil {
		err = os.WriteFile(path+".new", data, 0o600)
	}
	if err == nil {
		return os.Rename(path+".new", path)
	}
	_ = os.Remove(path) // The first error is the one to report.
	return err
}

// addDaemonView adds the view of a daemon that runs on this host, against the same cluster.
func (r Reader) addDaemonView(facts *Facts) {
	data, err := os.ReadFile(viewPath(r.StateDir, r.Instance))
	var view viewFile
	if r.StateDir == "" || err != nil || json.Unmarshal(data, &view) != nil {
		return
	}
	// A daemon that has yet to read its kubeconfig knows no cluster.
	if alive, _ := view.Process.Alive(); alive && (view.Cluster == r.Client.Host() || view.Cluster == "") {
		facts.Checked = view.Checked
		facts.Problems = append(facts.Problems, view.problemsAt(r.Client.Now())...)
	}
}

// problemsAt distrusts a view that has missed two checks, as the daemon may be unable to replace or remove it.
func (v DaemonView) problemsAt(now time.Time) []string {
	if v.Checked.IsZero() || now.Sub(v.Checked) <= 2*reconcile.CheckInterval {
		return v.Problems
	}
	return append(slices.Clone(v.Problems),
		"the daemon's last known check of the cluster is overdue; see its log, and whether it can write to its state directory")
}

// problems joins those that were given with those that daemons have put in their sources' records.
func (f Facts) problems() []string {
	all := []string{}
	candidates := slices.Clone(f.Problems)
	for _, record := range f.View.Sources {
		// A server that went down as the leader never takes its problems back.
		if !record.Status.Shared || f.Lease == nil || f.Lease.Holder == record.Status.Writer {
			candidates = append(candidates, record.Status.Problems...)
		}
	}
	for _, problem := range allRedacted(candidates) {
		if !slices.Contains(all, problem) {
			all = append(all, problem)
		}
	}
	return all
}
