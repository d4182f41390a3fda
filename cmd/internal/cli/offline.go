package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/sync/preview"
)

// offlineRun is what validate, render and bundle share.
type offlineRun struct {
	app *app
	preview.Offline
}

func (o *offlineRun) command(use, short, long string, do func(context.Context) error) *cobra.Command {
	cmd := &cobra.Command{Use: use + " [DIRECTORY]", Short: short, Args: cobra.MaximumNArgs(1),
		Long: short + ". A DIRECTORY takes the place of the configured sources.\n\n" + long,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := semver.NewVersion(o.KubeVersion); err != nil {
				return fmt.Errorf("--kube-version is %q; write it like %s", o.KubeVersion, render.DefaultKubeVersion)
			}
			if len(args) == 1 {
				o.app.ManifestsDir, o.app.Git.URL, o.app.Extra = args[0], "", nil
			}
			ctx, cancel := o.app.withTimeout(cmd)
			defer cancel()
			return o.withSources(ctx, do)
		}}
	cmd.Flags().StringVar(&o.KubeVersion, "kube-version", render.DefaultKubeVersion, "version of Kubernetes to render charts for")
	return cmd
}

func (o *offlineRun) withSources(ctx context.Context, do func(context.Context) error) error {
	if len(o.app.Sources()) == 0 {
		return errNoSource
	}
	o.Store, o.Pool = o.app.newStore(nil), render.Options{Timeout: o.app.RenderTimeout}
	o.TrustedNamespaces = o.app.trustedNamespaces()
	o.app.builds.offline = !o.Fetch && !o.app.builds.bundle
	opened, err := o.app.openSources(o.Store)
	if err != nil {
		return err
	}
	defer opened.close()
	for _, s := range opened {
		read := preview.Source{Name: s.Name, Files: os.DirFS(s.Location)}
		var fault snapshot.Fault
		read.Snapshot, err = s.Snapshot(ctx)
		switch {
		case errors.As(err, &fault):
			read.Snapshot = &snapshot.Snapshot{Unknown: []string{"."}, Faults: []snapshot.Fault{fault}}
		case err != nil && errors.Is(err, ctx.Err()):
			return fmt.Errorf("source %s was still being read: %w", s.Name, context.Cause(ctx))
		case err != nil:
			return fmt.Errorf("source %s: %w", s.Name, err)
		case s.repo != nil:
			read.Files = s.repo.Files()
		}
		o.Sources = append(o.Sources, read)
	}
	return do(ctx)
}

// findingLine is "file:line:column: cause; hint", with a warning marked as such.
func findingLine(fault snapshot.Fault) string {
	if fault.Warning {
		fault.Cause = "warning: " + fault.Cause
	}
	return screen.Printable(strings.Join(strings.FieldsFunc(fault.Error(), func(r rune) bool { return r == '\n' || r == '\t' }), " "))
}

func statusOfFindings(faults []snapshot.Fault) error {
	if slices.ContainsFunc(faults, func(f snapshot.Fault) bool { return !f.Warning }) {
		return exitStatus(exitFinding)
	}
	return nil
}

func validateCommand(a *app) *cobra.Command {
	o := &offlineRun{app: a}
	var format reportFormat
	cmd := o.command("validate", "Check the sources, with no cluster",
		"Charts that are local, bundled or cached are rendered with their values.\n\n"+
			"Exit status: 0 sound, perhaps with warnings; 1 faults; 2 it could not start.",
		func(ctx context.Context) error {
			verdict, err := o.Validate(ctx)
			if err == nil && format == reportJSON {
				err = a.printJSON(verdict)
			} else if err == nil {
				a.printVerdict(verdict)
			}
			if err != nil {
				return err
			}
			return statusOfFindings(verdict.Findings)
		})
	format.flag(cmd.Flags())
	cmd.Flags().BoolVar(&o.Fetch, "fetch", false, "fetch charts and remote bases, to check those too")
	return cmd
}

func (a *app) printVerdict(v preview.Verdict) {
	warnings := 0
	for _, fault := range v.Findings {
		if fault.Warning {
			warnings++
		}
		a.printf("%s\n", findingLine(fault))
	}
	a.printf("%s, %s: %s, %s\n", screen.Count(v.Files, "file"), screen.Count(v.Objects, "object"),
		screen.Count(len(v.Findings)-warnings, "fault"), screen.Count(warnings, "warning"))
	if len(v.Unchecked) > 0 {
		a.printf("%s not checked, as that needs the network; add --fetch\n", screen.Count(len(v.Unchecked), "chart"))
	}
}

func renderCommand(a *app) *cobra.Command {
	o := &offlineRun{app: a, Offline: preview.Offline{Fetch: true}}
	var options preview.RenderOptions
	cmd := o.command("render", "Print the objects that the sources yield, as YAML, with no cluster",
		"Faults go to standard error.\n\nExit status: 0 all is printed; 1 faults; 2 it could not start.",
		func(ctx context.Context) error {
			documents, faults, err := o.Render(ctx, options)
			if err != nil {
				return err
			}
			a.printDocuments(documents)
			for _, fault := range faults {
				fmt.Fprintln(os.Stderr, findingLine(fault))
			}
			if slices.ContainsFunc(documents, func(d preview.Document) bool { return d.Masked }) {
				fmt.Fprintln(os.Stderr, "decrypted values are masked, so don't apply this output; --show-secrets prints them")
			}
			return statusOfFindings(faults)
		})
	cmd.Flags().BoolVar(&options.Charts, "charts", false, "also print the objects of each HelmChart's chart, fetching it if need be")
	cmd.Flags().BoolVar(&options.ShowSecrets, "show-secrets", false, "print decrypted values")
	return cmd
}

func (a *app) printDocuments(documents []preview.Document) {
	terminal := a.outIsTerminal()
	for _, d := range documents {
		a.printf("---\n# Source: %s\n", screen.Printable(d.Origin))
		if !terminal {
			a.printf("%s", d.YAML)
			continue
		}
		for line := range strings.Lines(string(d.YAML)) {
			a.printf("%s\n", screen.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
		}
	}
}
