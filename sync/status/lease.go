package status

import (
	"strings"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/internal/peer"
)

// Lease is what the servers' Lease says.
type Lease struct {
	// Holder is a process, or empty.
	Holder  string
	Expired bool
}

func leaseOf(o *kube.Object, now time.Time) *Lease {
	if o == nil {
		return nil
	}
	holder, expired, err := peer.HolderOf(o, now)
	if err != nil {
		return nil
	}
	return &Lease{Holder: string(holder), Expired: expired}
}

// leader names the holder as --server-name does if a record ties the two
// together, and else by its host.
func (f Facts) leader() *Leader {
	if f.Lease == nil {
		return nil
	}
	host, _, _ := strings.Cut(f.Lease.Holder, "/")
	leader := &Leader{Server: host, Process: f.Lease.Holder, Expired: f.Lease.Expired}
	onHost := map[string]bool{}
	for _, record := range f.View.Sources {
		switch s := &record.Status; {
		case s.Server == "" || host == "":
		case s.Writer == f.Lease.Holder:
			leader.Server = s.Server
			return leader
		case strings.HasPrefix(s.Writer, host+"/"):
			onHost[s.Server] = true
		}
	}
	if len(onHost) == 1 {
		for server := range onHost {
			leader.Server = server
		}
	}
	return leader
}
