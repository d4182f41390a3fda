package monitor

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/sync/fleet"
)

// FleetOptions configure a FleetServer.
type FleetOptions struct {
	// Listen must be a loopback address unless there is a TokenFile.
	Listen, TokenFile string
	Version           string
	Log               zerolog.Logger

	Reader *fleet.Reader
	// Interval is the pause between two reads, and Timeout bounds one.
	Interval, Timeout time.Duration
}

// FleetServer serves a fleet's page and metrics. All viewers share one reading, so no request reaches the git server.
type FleetServer struct {
	*Server
	options FleetOptions
	state   atomic.Pointer[fleetState]
}

// fleetState is the last reading that succeeded, and why the ones since have not.
type fleetState struct {
	Repository string `json:"repository"`
	// Overview is nil until a read has succeeded.
	*fleet.Overview
	Error string `json:"error,omitempty"`
	// StaleSince is read, while there is an Error. Were it always set, each read would send every viewer the whole fleet.
	StaleSince time.Time `json:"staleSince,omitzero"`

	read time.Time
}

func (s *fleetState) current() bool { return s.Overview != nil && s.Error == "" }

// NewFleet binds the address, which is held until Close.
func NewFleet(o FleetOptions) (*FleetServer, error) {
	f := &FleetServer{options: o}
	f.state.Store(&fleetState{Repository: o.Reader.String()})
	var err error
	f.Server, err = listen(access{o.Listen, o.TokenFile, o.Log}, content{
		page:    "fleet.html",
		event:   func() any { return f.state.Load() },
		metrics: collector[*fleetState]{fleetGauges(o.Version), f.state.Load},
		routes: map[string]http.HandlerFunc{
			"GET /fleet.json":      func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, f.state.Load()) },
			"GET /clusters/{name}": f.serveCluster,
		},
		live:    func() bool { return true },
		ready:   func() bool { return f.state.Load().current() },
		unready: "the status repository can't be read",
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Serve reads the fleet and answers requests until ctx ends.
func (f *FleetServer) Serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		f.read(ctx)
		for kube.Sleep(ctx, f.options.Interval) == nil {
			f.read(ctx)
		}
	}()
	defer func() { stop(); <-stopped }()
	return f.Server.Serve(ctx)
}

func (f *FleetServer) read(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, f.options.Timeout)
	defer cancel()
	overview, err := f.options.Reader.Overview(bounded)
	if ctx.Err() != nil {
		return
	}
	before := f.state.Load()
	next := fleetState{Repository: before.Repository, Overview: overview, read: time.Now().UTC()}
	if err != nil {
		next = *before
		next.Error, next.StaleSince = redact.New().Message(err.Error()), before.read
	}
	switch {
	case next.Error == before.Error:
	case err != nil:
		f.options.Log.Warn().Msg("can't read the fleet, and will try again: " + next.Error)
	default:
		f.options.Log.Info().Msg("the fleet can be read again")
	}
	f.state.Store(&next)
	f.Changed()
}

func (f *FleetServer) serveCluster(w http.ResponseWriter, r *http.Request) {
	if overview := f.state.Load().Overview; overview != nil {
		if cluster := overview.Cluster(r.PathValue("name")); cluster != nil {
			serveJSON(w, cluster)
			return
		}
	}
	http.Error(w, "no cluster of this name has reported", http.StatusNotFound)
}
