package cli

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/job"
	"keelson.io/keelson/source/chart/server"
	"keelson.io/keelson/sync/engine"
)

func jobCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    job.Command + " DIR REPORT",
		Short:  "Carry out one operation on a release, in the pod of a Job",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			done, err := engine.RunJob(a.logs.WithContext(cmd.Context()), args[0], args[1], a.version)
			if err != nil {
				a.logs.Error().Msg(err.Error())
				return exitStatus(exitFinding)
			}
			a.logs.Info().Msg(done)
			return nil
		},
	}
}

// jobOptions gives the Job settings. The chart server is nil for diff, which binds no
// port; a URL with no Server then says that a sync could run Jobs.
func (a *app) jobOptions(chartServer *server.Server) (engine.JobOptions, error) {
	jobs := engine.JobOptions{Default: a.HelmMode == "job", Image: a.JobImage, RenderTimeout: a.RenderTimeout}
	if a.JobImage == "" || a.Listen == "" {
		if jobs.Default {
			return jobs, errors.New("--helm-mode=job needs --job-image, an image of this program, and --listen, " +
				"where Jobs fetch their charts")
		}
		return jobs, nil
	}
	bound := a.Listen
	if chartServer != nil {
		bound = chartServer.Addr()
	}
	address, err := jobServerURL(a.JobServerURL, bound)
	if err != nil {
		return jobs, err
	}
	if chartServer != nil {
		chartServer.AddHost(address.Hostname())
	}
	jobs.Server, jobs.URL = chartServer, strings.TrimRight(address.String(), "/")
	return jobs, nil
}

// jobServerURL is where pods reach a chart server that is bound to that address.
func jobServerURL(given, bound string) (*url.URL, error) {
	if given != "" {
		address, err := url.Parse(given)
		if err != nil || address.Scheme != "https" || address.Hostname() == "" || address.User != nil || address.RawQuery != "" {
			return nil, errors.New("--job-server-url is not valid; write it as https://host:port")
		}
		return address, nil
	}
	host, port, err := net.SplitHostPort(bound)
	if err != nil {
		return nil, fmt.Errorf("--listen %q is not host:port; write it as :8443", bound)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = hostAddress()
	}
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(host, port)}, nil
}

// hostAddress is this host's first address, by IPv4 if it has one. Bridges that
// container runtimes add come after the host's own interfaces.
func hostAddress() string {
	addresses, _ := net.InterfaceAddrs() // A host with no network has loopback still.
	found := "127.0.0.1"
	for _, address := range addresses {
		network, ok := address.(*net.IPNet)
		switch {
		case !ok || !network.IP.IsGlobalUnicast():
		case network.IP.To4() != nil:
			return network.IP.String()
		case found == "127.0.0.1":
			found = network.IP.String()
		}
	}
	return found
}
