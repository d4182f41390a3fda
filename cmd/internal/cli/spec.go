package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
)

const nameHelp = "A NAME is a file's path in its source, a HelmChart as name or namespace/name, " +
	"or a release as namespace/name from helm list. " +
	"The daemon acts at once; without one, the next keelson sync does."

// target is a file or a chart whose record a command can patch.
type target struct {
	name     string
	resource kube.Resource
	record   string
	spec     api.Spec
	report   *api.Report
	// file is "source:path": the file itself, or the one that states the chart.
	file string
}

func targetsOf(view *api.View) (all []target) {
	for _, m := range view.Manifests {
		all = append(all, target{m.Status.Path, api.Manifests, m.Name, m.Spec, &m.Status.Report, m.Status.Name()})
	}
	for _, r := range view.Releases {
		all = append(all, target{"HelmChart " + r.Status.HelmChart, api.Releases, r.Name, r.Spec, &r.Status.Report, r.Status.File})
	}
	return all
}

// named finds what a name means. A file stands for its HelmCharts too.
func named(view *api.View, name string) ([]target, error) {
	file, chart, err := view.Find(name)
	return slices.DeleteFunc(targetsOf(view), func(s target) bool {
		meant := file != nil && s.file == file.Status.Name() || chart != nil && s.resource == api.Releases && s.record == chart.Name
		return !meant
	}), err
}

// specPatch is a merge patch for a record's spec.
type specPatch struct {
	Suspend  *bool    `json:"suspend,omitempty"`
	Retry    string   `json:"retry,omitempty"`
	Approved []string `json:"approved,omitempty"`
}

func patchSpec(ctx context.Context, client *kube.Client, s target, patch specPatch) error {
	_, err := client.Patch(ctx, s.resource.Path("", s.record), types.MergePatchType, map[string]specPatch{"spec": patch}, kube.MetadataOnly)
	return err
}

// withView runs do on the cluster's records.
func (a *app) withView(cmd *cobra.Command, do func(context.Context, *kube.Client, *api.View) error) error {
	ctx, cancel := a.withTimeout(cmd)
	defer cancel()
	client, err := a.connect()
	if err != nil {
		return err
	}
	view, err := api.Read(ctx, client, a.Instance)
	if err != nil {
		return err
	}
	return do(ctx, client, &view)
}

func approveCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "approve [NAME...]",
		Short: "Let held deletions go ahead",
		Long: "Let the steps that are held now go ahead, once. A step that would lose anything more is held again. " +
			"With no NAME, list them, and exit with status 2 if there are any.\n\n" +
			nameHelp + " A NAME can also be one held object, as Kind/namespace/name.",
		RunE: func(cmd *cobra.Command, names []string) error {
			if all && len(names) > 0 {
				return errors.New("nothing was approved, as --all is for every file and chart; give names or --all, not both")
			}
			return a.withView(cmd, func(ctx context.Context, client *kube.Client, view *api.View) error {
				held := slices.DeleteFunc(targetsOf(view), func(s target) bool { return len(s.report.Held) == 0 })
				if len(names) == 0 && !all {
					return a.listHeld(held)
				}
				chosen, err := chooseHeld(view, held, names)
				if err != nil {
					return err
				}
				return a.approve(ctx, client, held, func(s target, h api.Hold) bool { return all || chosen[s.record+" "+h.ID] })
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "approve everything that is held")
	return cmd
}

func (a *app) listHeld(held []target) error {
	if len(held) == 0 {
		a.printf("nothing is held\n")
		return nil
	}
	for _, s := range held {
		for _, h := range s.report.Held {
			a.say(fmt.Sprintf("%s: %s is held: %s", s.name, h.ID, h.Reason))
		}
	}
	a.remark("To approve, name a file, a chart or an object from this list, or give --all.")
	// A script whose list of names came out empty must not take this for an approval.
	return exitStatus(exitError)
}

func chooseHeld(view *api.View, held []target, names []string) (map[string]bool, error) {
	chosen := map[string]bool{}
	for _, name := range names {
		found, err := named(view, name)
		matched := false
		for _, s := range held {
			whole := slices.ContainsFunc(found, func(f target) bool { return f.record == s.record })
			for _, h := range s.report.Held {
				if whole || strings.EqualFold(h.ID, name) {
					chosen[s.record+" "+h.ID], matched = true, true
				}
			}
		}
		if !matched && err != nil {
			return nil, err
		}
		if !matched {
			return nil, fmt.Errorf("nothing of %s is held; keelson approve with no name lists what is", name)
		}
	}
	return chosen, nil
}

func (a *app) approve(ctx context.Context, client *kube.Client, held []target, chosen func(target, api.Hold) bool) error {
	for _, s := range held {
		var ids, approvals []string
		for _, h := range s.report.Held {
			if chosen(s, h) {
				ids, approvals = append(ids, h.ID), append(approvals, h.Approval())
			}
		}
		if len(ids) == 0 {
			continue
		}
		approved := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.spec.Approved, approvals))))
		if err := patchSpec(ctx, client, s, specPatch{Approved: approved}); err != nil {
			return err
		}
		for _, id := range ids {
			a.say(s.name + ": approved " + id)
		}
	}
	return nil
}
