package status

import (
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"keelson.io/keelson/apply/kube"
)

// Lease is what the servers' Lease says.
type Lease struct {
	// Holder is a process, or empty.
	Holder  string
	Expired bool
}

func leaseOf(o *kube.Object, now time.Time) *Lease {
	var lease coordinationv1.Lease
	if o == nil || o.Into(&lease) != nil {
		return nil
	}
	spec := lease.Spec
	holder := ptr.Deref(spec.HolderIdentity, "")
	// The API server's clock is known only to the second.
	duration := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)+2) * time.Second
	end := ptr.Deref(spec.RenewTime, metav1.MicroTime{}).Add(duration)
	return &Lease{Holder: holder, Expired: holder != "" && now.After(end)}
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
