// Package cli is Keelson's command line, with a file for each command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/cmd/internal/logging"
)

// The exit statuses other than 0.
const (
	// exitFinding is a command that ran and found something wrong, or changes.
	exitFinding = 1
	// exitError is a command that could not do its job.
	exitError = 2
)

// exitStatus ends a command that has said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// app is what every command has to work with.
type app struct {
	config.Settings
	version string
	args    []string
	logs    *logging.Logs
	out     io.Writer
	// errOut is the real stderr; in run and sync, os.Stderr leads to the log.
	errOut io.Writer
	// flags holds the settings.
	flags  *pflag.FlagSet
	builds builds
	// apiVersions is diff's --api-versions.
	apiVersions []string
	// push is nil unless diff shows one.
	push *push
}

// Main runs the command line and returns the exit status.
func Main(version string, args []string) int {
	a := &app{version: version, args: args, out: os.Stdout, errOut: os.Stderr}
	root := a.root()
	root.SetArgs(args)
	root.SetErr(a.errOut)
	prefix := logging.ErrorPrefix() + "keelson: "
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	// A log reader that has gone must not take the daemon with it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	err := root.ExecuteContext(ctx)
	if a.logs != nil {
		a.logs.Flush()
	}
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	}
	for line := range strings.Lines(redact.New().Message(err.Error())) {
		sayTo(a.errOut, prefix, strings.ReplaceAll(strings.TrimRight(line, "\n"), "\t", "  "))
	}
	return exitError
}

// Tree returns the commands, for the manual to describe.
func Tree(version string) *cobra.Command { return (&app{version: version}).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "keelson",
		Short:         "Keep a Kubernetes cluster equal to a directory of manifests or a git repository",
		Version:       a.version,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: a.prepare,
	}
	root.SetFlagErrorFunc(flagError)
	a.flags = root.PersistentFlags()
	a.Flags(a.flags)
	root.AddCommand(
		initCommand(a),
		runCommand(a),
		syncCommand(a),
		diffCommand(a),
		statusCommand(a),
		historyCommand(a),
		doctorCommand(a),
		approveCommand(a),
		deletedCommand(a),
		undeleteCommand(a),
		retryCommand(a),
		rollbackCommand(a),
		suspendCommand(a),
		resumeCommand(a),
		validateCommand(a),
		renderCommand(a),
		bundleCommand(a),
		outdatedCommand(a),
		adoptCommand(a),
		convertCommand(a),
		leaveCommand(a),
		fleetCommand(a),
		configCommand(a),
		versionCommand(a),
		jobCommand(a),
	)
	addHelp(root)
	return root
}

// prepare loads the settings and starts the log.
func (a *app) prepare(cmd *cobra.Command, _ []string) error {
	if !takesSettings(cmd) {
		return nil
	}
	if err := a.Load(a.flags); err != nil {
		return err
	}
	a.logs = logging.Start(a.Debug)
	if path := cmd.CommandPath(); path == "keelson run" || path == "keelson sync" {
		return a.logs.CaptureStderr()
	}
	return nil
}

// withTimeout gives a command's context, which --timeout ends.
func (a *app) withTimeout(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(cmd.Context(), a.Timeout, fmt.Errorf("--timeout of %s has passed", a.Timeout))
}

// connect makes a client, without contacting the cluster.
func (a *app) connect() (*kube.Client, error) { return kube.New(a.loader()) }

// loader reads the kubeconfig, and logs once which file it took. The line is at
// debug level if a setting named the file.
func (a *app) loader() func() (*rest.Config, error) {
	logChoice := sync.OnceFunc(func() {
		kubeconfig, context := a.Taken()
		level := zerolog.DebugLevel
		if a.Kubeconfig == "" && os.Getenv("KUBECONFIG") == "" {
			level = zerolog.InfoLevel
		}
		line := a.logs.WithLevel(level)
		if context != "" {
			line = line.Str("context", context)
		}
		line.Msg("reaching the cluster with " + kubeconfig)
	})
	return func() (*rest.Config, error) {
		cluster, err := a.Cluster()
		if err == nil {
			logChoice()
		}
		return cluster, err
	}
}
