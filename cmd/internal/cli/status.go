package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/status"
)

// statusRun is one use of keelson status.
type statusRun struct {
	app        *app
	reader     status.Reader
	name       string
	format     reportFormat
	all, watch bool
}

func statusCommand(a *app) *cobra.Command {
	s := &statusRun{app: a}
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the sources, files and releases, and what is wrong with them",
		Long: "Show the sources, files and releases, and what is wrong with them. With a NAME, show the detail and history of one.\n\n" +
			"A NAME is a file's path in its source, or a HelmChart as name or namespace/name.\n\n" +
			"Exit status: 0 healthy, 1 not healthy or the cluster can't be read, 2 bad usage.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			s.name = strings.Join(names, "")
			return s.run(cmd)
		},
	}
	s.format.flag(cmd.Flags())
	cmd.Flags().BoolVarP(&s.watch, "watch", "w", false, "show it again whenever it changes, until interrupted")
	cmd.Flags().BoolVarP(&s.all, "all", "a", false, "list everything, even if that takes more than a screen")
	return cmd
}

func (s *statusRun) run(cmd *cobra.Command) error {
	client, err := s.app.connect()
	s.reader = status.Reader{Client: client, Instance: s.app.Instance, Namespace: s.app.Namespace, StateDir: s.app.StateDir}
	if err == nil && s.watch {
		return s.follow(cmd.Context())
	}
	ctx, cancel := s.app.withTimeout(cmd)
	defer cancel()
	facts := status.Facts{Instance: s.app.Instance}
	if err == nil {
		facts, err = s.reader.Read(ctx)
	}
	shown, err := s.buildView(ctx, facts, err)
	if err != nil {
		return err
	}
	if err := s.show(shown); err != nil || shown.healthy {
		return err
	}
	return exitStatus(exitFinding)
}

// statusView is a report or a detail, ready for either format.
type statusView struct {
	healthy bool
	json    string
	draw    func(*screen.Screen)
}

// buildView makes a cluster that can't be read one more problem in the report.
func (s *statusRun) buildView(ctx context.Context, facts status.Facts, unread error) (statusView, error) {
	if unread != nil {
		facts = status.Facts{Instance: s.app.Instance, Problems: []string{unread.Error()}}
	}
	if s.name == "" || facts.IsEmpty() {
		report := facts.Report()
		data, err := s.marshal(report)
		return statusView{report.Healthy, data, func(out *screen.Screen) { out.Report(report) }}, err
	}
	detail, err := s.reader.Detail(ctx, facts, s.name)
	if err != nil {
		return statusView{}, err
	}
	data, err := s.marshal(detail)
	return statusView{detail.Healthy, data, func(out *screen.Screen) { out.Detail(detail) }}, err
}

// marshal gives one line to each report of a watch.
func (s *statusRun) marshal(v any) (string, error) {
	if s.watch {
		return inertJSON(json.Marshal(v))
	}
	return inertJSON(json.MarshalIndent(v, "", "  "))
}

func (s *statusRun) text(v statusView) string {
	out := screenFor(s.app.out)
	out.All = s.all
	if s.reader.Client != nil {
		out.Now = s.reader.Client.Now()
	}
	v.draw(out)
	return out.String()
}

func (s *statusRun) show(v statusView) (err error) {
	if s.format == reportJSON {
		_, err = fmt.Fprintf(s.app.out, "%s\n", v.json)
	} else {
		_, err = fmt.Fprint(s.app.out, s.text(v))
	}
	if err != nil && !s.watch {
		return nil // A reader that has gone doesn't change the verdict.
	}
	return err
}

// follow redraws a terminal, and adds to anything else only what is new.
func (s *statusRun) follow(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var last statusView
	s.reader.Watch(ctx, s.app.Timeout, func(facts status.Facts, err error) {
		next, err := s.buildView(ctx, facts, err)
		if err != nil {
			// The name may be that of a file still to come.
			next, _ = s.buildView(ctx, facts, err)
		}
		switch {
		case ctx.Err() != nil:
			return
		case s.format != reportJSON && s.app.outIsTerminal():
			s.app.printf("\x1b[H%s\x1b[J", strings.ReplaceAll(s.text(next), "\n", "\x1b[K\n"))
		case next.json != last.json:
			if last.json != "" && s.format != reportJSON {
				s.app.printf("\n---\n")
			}
			if s.show(next) != nil {
				stop()
			}
		}
		last = next
	})
	if !last.healthy {
		return exitStatus(exitFinding)
	}
	return nil
}
