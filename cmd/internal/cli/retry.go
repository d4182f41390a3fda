package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/rand"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/api"
)

func retryCommand(a *app) *cobra.Command {
	const short = "Try a file or chart again now, and put back its objects that were edited by hand"
	return &cobra.Command{
		Use: "retry NAME...", Short: short, Args: cobra.MinimumNArgs(1),
		Long: short + ". A source is polled now, and its files are left as they are.\n\n" + nameHelp + " " + folderHelp,
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.withView(cmd, func(ctx context.Context, client *kube.Client, view *api.View) error {
				selected, err := selectAll(view, names)
				for _, s := range selected {
					if err := a.retry(ctx, client, s); err != nil {
						return err
					}
				}
				return err
			})
		},
	}
}

func (a *app) retry(ctx context.Context, client *kube.Client, s selection) error {
	token := rand.String(10)
	if s.folder == nil || !s.folder.IsSource() {
		return a.patchSpecs(ctx, client, &s.View, specPatch{Retry: token}, "will be tried again")
	}
	for _, record := range s.Sources {
		if err := annotateSource(ctx, client, record, api.RetryAnnotation, token); err != nil {
			return err
		}
	}
	a.say("source " + s.folder.Source + ": will be polled now")
	return nil
}
