package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/monitor"
)

const (
	// serveInterval is the time between two reads of keelson fleet serve, unless --git-interval is given.
	serveInterval = 10 * time.Second
	// serveAddress leaves 9090 to the page of a daemon on the same host.
	serveAddress = "127.0.0.1:9091"
)

func (f *fleetCLI) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Serve the fleet's page and metrics",
		Long: "Serve the fleet's page and metrics at --status-listen, or else at " + serveAddress + ", until interrupted. " +
			"It needs only to read --git-status-url, which it does every 10 seconds unless --git-interval is given. " +
			"With --git-url, listed clusters that have never reported are shown too.",
		Args: cobra.NoArgs,
		RunE: f.serve,
	}
}

func (f *fleetCLI) serve(cmd *cobra.Command, _ []string) error {
	source, err := f.choose()
	if err != nil {
		return err
	}
	reader, closeReader, err := f.openReader(source)
	if err != nil {
		return err
	}
	defer closeReader()
	a := f.app
	server, err := monitor.NewFleet(monitor.FleetOptions{
		Listen:    cmp.Or(a.StatusListen, serveAddress),
		TokenFile: a.StatusTokenFile,
		Version:   a.version,
		Log:       a.logs.Logger,
		Reader:    reader,
		Interval:  f.interval(source, serveInterval),
		Timeout:   a.Timeout,
	})
	if err != nil {
		return err
	}
	defer server.Close()
	return server.Serve(cmd.Context())
}
