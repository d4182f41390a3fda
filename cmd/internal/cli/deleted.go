package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"keelson.io/keelson/apply/undo"
	"keelson.io/keelson/cmd/internal/screen"
	"keelson.io/keelson/sync/api"
)

const objectsOnly = "This restores objects, not a volume's data or a load balancer's address."

func (a *app) undoOptions() undo.Options {
	return undo.Options{Namespace: a.Namespace, Instance: a.Instance, Keep: a.KeepDeleted}
}

// withCopies runs do on the copies of deleted objects.
func (a *app) withCopies(cmd *cobra.Command, do func(context.Context, undo.Store, []undo.Copy) error) error {
	ctx, cancel := a.withTimeout(cmd)
	defer cancel()
	client, err := a.connect()
	if err != nil {
		return err
	}
	if err := client.Kinds.Refresh(ctx); err != nil {
		return err
	}
	store := undo.Store{Client: client, Options: a.undoOptions()}
	copies, err := store.List(ctx)
	if err != nil {
		return err
	}
	return do(ctx, store, copies)
}

func deletedCommand(a *app) *cobra.Command {
	var format reportFormat
	cmd := &cobra.Command{
		Use:   "deleted",
		Short: "List the deleted and replaced objects that can be brought back",
		Long: "List the objects that Keelson deleted or replaced and still has a copy of, newest first: " +
			"what went, when, and for which file or commit. It shows no values.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withCopies(cmd, func(_ context.Context, _ undo.Store, copies []undo.Copy) error {
				if format == reportJSON {
					return a.printJSON(map[string][]undo.Copy{"deleted": copies})
				}
				a.listDeleted(copies)
				return nil
			})
		},
	}
	format.flag(cmd.Flags())
	return cmd
}

func (a *app) listDeleted(copies []undo.Copy) {
	if len(copies) == 0 {
		a.printf("no copy of a deleted object is kept\n")
		return
	}
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "OBJECT\tWAS\tWHEN\tFOR")
	for _, c := range copies {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n",
			screen.Printable(c.Object), screen.Printable(string(c.Action)), c.Time.Format(time.RFC3339), screen.Printable(causeOf(c)))
	}
	_ = table.Flush() // A reader that has gone is no error.
	a.say("")
	a.say("To bring one back, run keelson undelete OBJECT. " + objectsOnly)
}

func causeOf(c undo.Copy) string {
	var words []string
	if c.HelmChart != "" {
		words = append(words, "HelmChart "+c.HelmChart)
	}
	if c.File != "" {
		words = append(words, c.File)
	}
	cause := strings.Join(words, " of ")
	if c.Revision != "" {
		cause += " at " + api.Short(c.Revision)
	}
	return cause
}

func undeleteCommand(a *app) *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use:   "undelete NAME...",
		Short: "Bring back deleted objects",
		Long: "Bring back deleted objects from their newest copies. " + objectsOnly + "\n\n" +
			"A NAME is one object as Kind/namespace/name, or the UID of an older copy. " +
			"A file's path, or a HelmChart as name or namespace/name, stands for all that went for it.\n\n" +
			"Exit status: 0 restored, 1 something or everything was not, 2 it could not start.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.withCopies(cmd, func(ctx context.Context, store undo.Store, copies []undo.Copy) error {
				var chosen []undo.Copy
				for _, name := range names {
					found, err := undo.Choose(copies, name)
					if err != nil {
						a.say("nothing is restored: " + err.Error())
						return exitStatus(exitFinding)
					}
					chosen = append(chosen, found...)
				}
				return a.undelete(ctx, store, chosen, replace)
			})
		},
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "first delete an object that has the name now, and keep a copy of that")
	return cmd
}

func (a *app) undelete(ctx context.Context, store undo.Store, chosen []undo.Copy, replace bool) error {
	restored, failed := 0, 0
	for _, c := range chosen {
		line := "restored"
		switch err := store.Restore(ctx, c, replace); {
		case errors.Is(err, undo.ErrExists):
			line = "not restored, as " + err.Error() + "; to put the copy in its place, add --replace"
		case err != nil:
			line = "not restored: " + err.Error()
			failed++
		default:
			restored++
		}
		a.say(c.Object + ": " + line)
	}
	if restored > 0 {
		a.say(objectsOnly + " Put each object back in its file or chart to have Keelson look after it again.")
	}
	if failed > 0 || restored == 0 {
		return exitStatus(exitFinding)
	}
	return nil
}
