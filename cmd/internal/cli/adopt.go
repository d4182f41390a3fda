package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/adopt"
	"keelson.io/keelson/sync/api"
)

// adoption is one run of keelson adopt.
type adoption struct {
	app         *app
	adopter     adopt.Adopter
	all, inline bool
	origin      adopt.Origin
	file        string
}

func adoptCommand(a *app) *cobra.Command {
	d := &adoption{app: a}
	cmd := &cobra.Command{
		Use:   "adopt [NAME...]",
		Short: "Take HelmCharts over from k3s, or write one for a release of the helm CLI",
		Long: "Take HelmCharts over from k3s's controller, or write a HelmChart for a release that the helm CLI made. " +
			"No object of a release is touched.\n\nA NAME is a HelmChart, or else a release, as name or namespace/name. " +
			"With no NAME, list the HelmCharts that k3s has.\n\nExit status: 0 done, 1 a HelmChart was refused, 2 it could not start.",
		Example: "  keelson adopt --dry-run\n" +
			"  keelson adopt kube-system/traefik\n" +
			"  keelson adopt web/shop --repo https://charts.example.com --file shop.yaml",
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx, cancel := a.withTimeout(cmd)
			defer cancel()
			return d.run(ctx, names)
		},
	}
	f := cmd.Flags()
	f.BoolVar(&d.adopter.DryRun, "dry-run", false, "say what would be done, and change nothing")
	f.BoolVar(&d.all, "all", false, "take over every HelmChart that k3s has")
	f.StringVar(&d.origin.Repo, "repo", "", "for a release: the repository that its chart is from")
	f.StringVar(&d.origin.Chart, "chart", "", "for a release: its chart, as a name in --repo, a URL or an oci:// reference")
	f.BoolVar(&d.inline, "inline-values", false, "for a release: write its values in the file, passwords too, and not in a Secret")
	f.StringVar(&d.file, "file", "", "for a release: the new file to write (default: standard output)")
	return cmd
}

func (d *adoption) run(ctx context.Context, names []string) error {
	client, err := d.app.connect()
	if err != nil {
		return err
	}
	store := d.app.newStore(client)
	opened, err := d.app.openSources(store)
	if err != nil {
		return err
	}
	defer opened.close()
	d.adopter.Client, d.adopter.Store, d.adopter.Instance = client, store, d.app.Instance
	all, err := d.adopter.Charts(ctx)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return d.everything(ctx, slices.DeleteFunc(all, func(h *api.HelmChart) bool { return !adopt.IsK3s(h) }))
	}
	if d.all {
		return errors.New("give names or --all, not both")
	}
	var chosen []*api.HelmChart
	for _, name := range names {
		matches := slices.DeleteFunc(slices.Clone(all), func(h *api.HelmChart) bool { return h.Name != name && h.Key().String() != name })
		switch {
		case len(matches) > 1:
			return fmt.Errorf("%s could be %s or %s; give its namespace too", name, matches[0].Key(), matches[1].Key())
		case len(matches) == 0 && len(names) == 1:
			return d.describe(ctx, name)
		case len(matches) == 0:
			return fmt.Errorf("there is no HelmChart %s, so nothing was changed; adopt a release of the helm CLI by itself", name)
		}
		chosen = append(chosen, matches[0])
	}
	return d.takeOver(ctx, chosen)
}

func (d *adoption) everything(ctx context.Context, charts []*api.HelmChart) error {
	if len(charts) == 0 {
		d.app.printf("k3s's controller has no HelmCharts\n")
		return nil
	}
	if d.all || d.adopter.DryRun {
		return d.takeOver(ctx, charts)
	}
	for _, h := range charts {
		d.app.printf("%s\n", h.Key())
	}
	d.app.remark("To adopt them, name HelmCharts from this list, or give --all.")
	return nil
}

func (d *adoption) takeOver(ctx context.Context, charts []*api.HelmChart) (status error) {
	if d.origin != (adopt.Origin{}) || d.inline || d.file != "" {
		return fmt.Errorf("--repo, --chart, --inline-values and --file are for a release that has no HelmChart, and %s is one",
			charts[0].Key())
	}
	for _, h := range charts {
		d.adopter.Say = func(line string) { d.app.say("HelmChart " + h.Key().String() + ": " + line) }
		if err := d.adopter.TakeOver(ctx, h); err != nil {
			d.adopter.Say("error: " + err.Error())
			status = exitStatus(exitFinding)
		}
	}
	return status
}

func (d *adoption) describe(ctx context.Context, name string) error {
	key := kube.Key{Name: name}
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		key = kube.Key{Namespace: namespace, Name: rest}
	}
	targets, err := d.adopter.Releases(ctx, key)
	switch {
	case err != nil:
		return err
	case len(targets) == 0:
		return fmt.Errorf("there is no HelmChart or Helm release %s; see kubectl get helmcharts -A and helm list -A", name)
	case len(targets) > 1:
		return fmt.Errorf("%s could be %s or %s; give its namespace too", name, targets[0].Key(), targets[1].Key())
	}
	if _, err := os.Lstat(d.file); d.file != "" && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists, and is left as it is; name a new file", d.file)
	}
	// Standard output is for the file.
	d.adopter.Say = func(line string) { d.app.remark("release " + targets[0].Key().String() + ": " + line) }
	text, err := d.adopter.Describe(ctx, targets[0], d.origin, d.inline)
	if err != nil {
		return fmt.Errorf("release %s: %w", targets[0].Key(), err)
	}
	if d.file == "" || d.adopter.DryRun {
		d.app.printf("%s", text)
		return nil
	}
	if err := d.writeFile(text); err != nil {
		return fmt.Errorf("write %s: %w", d.file, err)
	}
	d.adopter.Say("wrote " + d.file + "; Keelson manages the release once that file is in a source")
	return nil
}

// writeFile makes the file appear whole, as a daemon may be watching its folder.
func (d *adoption) writeFile(text []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(d.file), ".keelson-adopt-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }() // It has gone if all went well.
	_, err = draft.Write(text)
	if err == nil && !d.inline {
		err = draft.Chmod(0o644)
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), d.file)
}
