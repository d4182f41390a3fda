package cli

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
)

const folderHelp = "A file stands for its HelmCharts too. A NAME can also be a folder or a source; " +
	"write FOLDER/ or SOURCE: if a file or a chart has the same name."

// selection is what one name means. folder is nil for a file or a chart.
type selection struct {
	api.View
	folder *api.Folder
}

// selectAll looks every name up, so that a wrong one stops a command before it changes anything.
func selectAll(view *api.View, names []string) (all []selection, err error) {
	for _, name := range names {
		var s selection
		s.View, s.folder, err = view.Select(name)
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func (a *app) patchSpecs(ctx context.Context, client *kube.Client, view *api.View, patch specPatch, done string) error {
	for _, s := range targetsOf(view) {
		if err := patchSpec(ctx, client, s, patch); err != nil {
			return err
		}
		a.say(s.name + ": " + done)
	}
	return nil
}

func annotateSource(ctx context.Context, client *kube.Client, record *api.Source, key, value string) error {
	patch := map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{key: value}}}
	_, err := client.Patch(ctx, api.Sources.Path("", record.Name), types.MergePatchType, patch, kube.MetadataOnly)
	return err
}

// suspension is keelson suspend or keelson resume.
type suspension struct {
	app *app
	// suspend is what to make of the records, and done the word for that.
	suspend bool
	done    string
	all     bool
}

func suspendCommand(a *app) *cobra.Command {
	s := &suspension{app: a, suspend: true, done: "suspended"}
	return s.command("suspend", "Leave a file, chart, folder or source alone until it is resumed")
}

func resumeCommand(a *app) *cobra.Command {
	s := &suspension{app: a, done: "resumed"}
	return s.command("resume", "Look after a suspended file, chart, folder or source again")
}

func (s *suspension) command(verb, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " [NAME...]", Short: short,
		Long: short + ".\n\n" + nameHelp + " " + folderHelp + " A file that appears in a suspended folder or source is suspended too.",
		RunE: func(cmd *cobra.Command, names []string) error {
			if s.all == (len(names) > 0) {
				return errors.New("nothing was " + s.done + "; give either names or --all")
			}
			return s.app.withView(cmd, func(ctx context.Context, client *kube.Client, view *api.View) error {
				return s.run(ctx, client, view, names)
			})
		},
	}
	cmd.Flags().BoolVar(&s.all, "all", false, verb+" every source, file and chart")
	return cmd
}

func (s *suspension) run(ctx context.Context, client *kube.Client, view *api.View, names []string) error {
	selected, err := selectAll(view, names)
	if err != nil {
		return err
	}
	if s.all && len(view.Sources)+len(view.Manifests)+len(view.Releases) == 0 {
		return errors.New("nothing was " + s.done + ", as the cluster has no records of instance " + s.app.Instance)
	}
	marked := false
	for _, record := range view.Sources {
		changed, err := s.markFolders(ctx, client, record, selected)
		if err != nil {
			return err
		}
		marked = marked || changed
	}
	if marked { // A file may have got its record meanwhile.
		*view, err = api.Read(ctx, client, s.app.Instance)
		if err == nil {
			selected, err = selectAll(view, names)
		}
		if err != nil {
			return err
		}
	}
	if s.all {
		selected = []selection{{View: *view}}
	}
	for _, one := range selected {
		if err := s.app.patchSpecs(ctx, client, &one.View, specPatch{Suspend: &s.suspend}, s.done); err != nil {
			return err
		}
	}
	return nil
}

// markFolders brings the list of a source's suspended folders up to date.
func (s *suspension) markFolders(ctx context.Context, client *kube.Client, record *api.Source, selected []selection) (bool, error) {
	if s.all {
		selected = []selection{{folder: &api.Folder{Source: record.Status.Name, Path: "."}}}
	}
	before := api.SuspendedFolders(record)
	after := append([]string{}, before...)
	for _, one := range selected {
		if one.folder == nil || one.folder.Source != record.Status.Name {
			continue
		}
		after = slices.DeleteFunc(after, one.folder.Has)
		if s.suspend {
			after = append(after, one.folder.Path)
		}
	}
	if slices.Equal(before, after) {
		return false, nil
	}
	list, err := json.Marshal(after)
	if err != nil {
		return false, err
	}
	return true, annotateSource(ctx, client, record, api.SuspendedFoldersAnnotation, string(list))
}
