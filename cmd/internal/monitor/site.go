package monitor

import (
	"net/http"

	"github.com/rs/zerolog"

	"keelson.io/keelson/sync/engine"
	"keelson.io/keelson/sync/status"
)

// Options configure the Server of a daemon.
type Options struct {
	// Listen must be a loopback address unless there is a TokenFile.
	Listen, TokenFile string
	Version           string
	Log               zerolog.Logger
	// Cluster is the name that the page gives the cluster.
	Cluster string

	Report   func() *status.Report
	Liveness func() engine.Liveness
}

// siteEvent is what a daemon's page draws.
type siteEvent struct {
	*status.Report
	Cluster string `json:"cluster"`
}

// New makes the server of a daemon, which only reads what that already holds. It binds the address, which is held until Close.
func New(o Options) (*Server, error) {
	return listen(access{o.Listen, o.TokenFile, o.Log}, content{
		page:  "site.html",
		event: func() any { return siteEvent{o.Report(), o.Cluster} },
		metrics: collector[scrape]{gauges, func() scrape {
			return scrape{Report: o.Report(), liveness: o.Liveness(), version: o.Version}
		}},
		routes: map[string]http.HandlerFunc{
			"GET /status.json": func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, o.Report()) },
		},
		live:    func() bool { return !o.Liveness().Stalled },
		ready:   func() bool { return o.Liveness().Waiting == nil },
		unready: "waiting for the cluster",
	})
}
