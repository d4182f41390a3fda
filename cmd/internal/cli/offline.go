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
	"github.com/spf13/pflag"

	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/source/chart/render"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
	"keelson.io/keelson/sync/preview"
)

// offlineRun is what validate, render and bundle share.
type offlineRun struct {
	app *app
	preview.Offline
	// With allClusters, groups takes the place of Sources.
	allClusters bool
	groups      []preview.Group
	// mayListNone takes a source that lists no cluster as one for any cluster.
	mayListNone bool
}

// offlineFlags adds the flags that say what charts see where there is no cluster.
func offlineFlags(flags *pflag.FlagSet, o *preview.Offline) {
	flags.StringVar(&o.KubeVersion, "kube-version", render.DefaultKubeVersion, "version of Kubernetes to render charts for")
	apiVersionsFlag(flags, &o.APIVersions)
}

func apiVersionsFlag(flags *pflag.FlagSet, into *[]string) {
	flags.StringSliceVar(into, "api-versions", nil, "more APIs for charts to see, each as GROUP/VERSION or GROUP/VERSION/KIND")
}

func checkOfflineFlags(o *preview.Offline) error {
	if _, err := semver.NewVersion(o.KubeVersion); err != nil {
		return fmt.Errorf("--kube-version is %q; write it like %s", o.KubeVersion, render.DefaultKubeVersion)
	}
	return nil
}

func (a *app) noDecryptFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&a.builds.noDecrypt, "no-decrypt", false, "use no key, and check SOPS files by their clear parts")
}

func (o *offlineRun) command(use, short, long string, do func(context.Context) error) *cobra.Command {
	cmd := &cobra.Command{Use: use + " [DIRECTORY]", Short: short, Args: cobra.MaximumNArgs(1),
		Long: short + ". A DIRECTORY takes the place of the configured sources.\n\n" + long,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkOfflineFlags(&o.Offline); err != nil {
				return err
			}
			if len(args) == 1 {
				o.app.ManifestsDir, o.app.Git.URL, o.app.Extra = args[0], "", nil
			}
			ctx, cancel := o.app.withTimeout(cmd)
			defer cancel()
			return o.withSources(ctx, do)
		}}
	offlineFlags(cmd.Flags(), &o.Offline)
	return cmd
}

func (o *offlineRun) withSources(ctx context.Context, do func(context.Context) error) error {
	if len(o.app.Sources()) == 0 {
		return errNoSource
	}
	o.Store, o.Pool = o.app.newStore(nil), o.app.renderOptions()
	o.TrustedNamespaces = o.app.trustedNamespaces()
	o.app.builds.offline, o.app.builds.advise = !o.Fetch && !o.app.builds.bundle, true
	if o.allClusters {
		return o.withGroups(ctx, do)
	}
	opened, err := o.app.openSources(o.Store)
	if err != nil {
		return err
	}
	defer opened.close()
	for _, s := range opened {
		read := preview.Source{Name: s.Name, Files: os.DirFS(s.Location)}
		read.Snapshot, err = s.Snapshot(ctx)
		switch refused := tree.Refusal(err); {
		case refused != nil:
			read.Snapshot = refused
		case err != nil:
			return sourceError(ctx, s.Name, err)
		case s.repo != nil:
			read.Files = s.repo.Files()
		}
		o.Sources = append(o.Sources, read)
	}
	return do(ctx)
}

// sourceError words why a source could not be read.
func sourceError(ctx context.Context, source string, err error) error {
	if errors.Is(err, ctx.Err()) {
		return fmt.Errorf("source %s was still being read: %w", source, context.Cause(ctx))
	}
	return fmt.Errorf("source %s: %w", source, err)
}

// findingLine is "file:line:column: cause; hint", with a warning marked as such.
func findingLine(fault snapshot.Fault) string {
	if fault.Warning {
		fault.Cause = "warning: " + fault.Cause
	}
	return strings.Join(strings.FieldsFunc(fault.Error(), func(r rune) bool { return r == '\n' || r == '\t' }), " ")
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
			verdict, err := o.ValidateFleet(ctx, o.clusterGroups())
			if err == nil && format == reportJSON {
				err = a.printJSON(verdict)
			} else if err == nil {
				a.printVerdict(verdict)
			}
			if err != nil {
				return err
			}
			return statusOfFleet(verdict.Findings)
		})
	format.flag(cmd.Flags())
	o.allClustersFlag(cmd.Flags())
	a.noDecryptFlag(cmd.Flags())
	cmd.Flags().BoolVar(&o.Fetch, "fetch", false, "fetch charts and remote bases, to check those too")
	return cmd
}

func (a *app) printVerdict(v preview.FleetVerdict) {
	warnings := 0
	for _, finding := range v.Findings {
		if finding.Warning {
			warnings++
		}
		a.say(fleetFindingLine(finding, v.Clusters))
	}
	if v.Clusters > 0 {
		a.printf("%s, ", screen.Count(v.Clusters, "cluster"))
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
				a.remark(findingLine(fault))
			}
			if masked := slices.ContainsFunc(documents, func(d preview.Document) bool { return d.Masked }); a.builds.noDecrypt {
				a.remark("nothing was decrypted, so don't apply this output")
			} else if masked {
				a.remark("decrypted values are masked, so don't apply this output; --show-secrets prints them")
			}
			return statusOfFindings(faults)
		})
	cmd.Flags().BoolVar(&options.Charts, "charts", false, "also print the objects of each HelmChart's chart, fetching it if need be")
	cmd.Flags().BoolVar(&options.ShowSecrets, "show-secrets", false, "print decrypted values")
	a.noDecryptFlag(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("no-decrypt", "show-secrets")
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
