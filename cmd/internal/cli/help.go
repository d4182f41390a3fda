package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/cmd/internal/screen"
)

// listedSettings are those that a command's help lists: whole groups, and single flags.
type listedSettings struct {
	groups []config.Group
	flags  []string
}

// syncSettings are diff's too, as diff predicts a sync with the same settings.
var syncSettings = listedSettings{
	groups: []config.Group{config.Sources, config.Cluster, config.Applying},
	flags:  []string{"helm-mode", "job-image"},
}

// settingsByCommand leaves out the commands that talk only to the cluster.
var settingsByCommand = map[string]listedSettings{
	"run":      {groups: config.Groups()},
	"sync":     syncSettings,
	"diff":     syncSettings,
	"doctor":   {groups: []config.Group{config.Sources, config.Cluster}},
	"adopt":    {groups: []config.Group{config.Sources, config.Cluster}},
	"validate": {groups: []config.Group{config.Sources}, flags: []string{"require-service-account", "trusted-namespaces"}},
	"render":   {groups: []config.Group{config.Sources}},
	"bundle":   {groups: []config.Group{config.Sources}},
	"fleet serve": {
		groups: []config.Group{config.GitAccess},
		flags: []string{"git-url", "git-ref", "git-interval", "git-status-url", "git-status-token-file", "git-status-ssh-key-file",
			"status-listen", "status-token-file"},
	},
	"fleet wait": {
		groups: []config.Group{config.GitAccess},
		flags:  []string{"git-url", "git-ref", "git-interval", "git-status-url", "git-status-token-file", "git-status-ssh-key-file"},
	},
	"outdated": {groups: []config.Group{config.Sources}},
	"fleet status": {
		groups: []config.Group{config.GitAccess},
		flags:  []string{"git-url", "git-status-url", "git-status-token-file", "git-status-ssh-key-file"},
	},
	"fleet diff": {
		groups: []config.Group{config.GitAccess},
		flags:  []string{"git-url", "git-ref", "git-path", "age-key-file", "cluster-name", "static-dir"},
	},
	"rollback": {groups: []config.Group{config.Cluster}, flags: []string{"allow-delete", "require-service-account", "trusted-namespaces"}},
	"config":   {},
}

// takesSettings is false for the commands that work whatever state the settings are in.
func takesSettings(cmd *cobra.Command) bool {
	top := cmd
	for top.HasParent() && top.Parent().HasParent() {
		top = top.Parent()
	}
	return cmd.Runnable() && !cmd.HasSubCommands() &&
		!slices.Contains([]string{"init", "version", "help", "completion", cobra.ShellCompRequestCmd}, top.Name())
}

// FlagGroup is flags under a heading.
type FlagGroup struct {
	Title string
	Flags []*pflag.Flag
}

// OwnFlags lists the flags of a command that are not settings.
func OwnFlags(cmd *cobra.Command) (own []*pflag.Flag) {
	for _, set := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		set.VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && f.Name != "help" && cmd.Root().PersistentFlags().Lookup(f.Name) != f {
				own = append(own, f)
			}
		})
	}
	return own
}

// SettingsOf lists the settings that matter to a command; for the root, all.
func SettingsOf(cmd *cobra.Command) (groups []FlagGroup) {
	wanted, known := settingsByCommand[strings.TrimPrefix(cmd.CommandPath(), "keelson ")]
	switch {
	case !cmd.HasParent():
		wanted.groups = config.Groups()
	case !takesSettings(cmd):
		return nil
	case !known:
		wanted.groups = []config.Group{config.Cluster}
	}
	own := OwnFlags(cmd)
	for _, group := range config.Groups() {
		listed := FlagGroup{Title: string(group)}
		group.Of(cmd.Root().PersistentFlags()).VisitAll(func(f *pflag.Flag) {
			shadowed := slices.ContainsFunc(own, func(o *pflag.Flag) bool { return o.Name == f.Name })
			if !shadowed && (group == config.General || slices.Contains(wanted.groups, group) || slices.Contains(wanted.flags, f.Name)) {
				listed.Flags = append(listed.Flags, f)
			}
		})
		if len(listed.Flags) > 0 {
			groups = append(groups, listed)
		}
	}
	return groups
}

// Describe gives a flag as it is typed, and what it does.
func Describe(f *pflag.Flag) (form, meaning string) {
	form, meaning = "--"+f.Name, f.Usage
	if f.Shorthand != "" {
		form = "-" + f.Shorthand + ", " + form
	}
	ending := f.Name[strings.LastIndex(f.Name, "-")+1:]
	switch kind := f.Value.Type(); {
	case kind == "bool":
	case kind == "duration":
		form += " TIME"
	case kind == "stringToString":
		form += " KEY=VALUE"
	case kind == "stringSlice":
		form += " LIST"
	case ending == "kubeconfig" || ending == "config":
		form += " FILE"
	case ending == "listen":
		form += " ADDRESS"
	case slices.Contains([]string{"file", "dir", "url", "name", "ref", "path", "image", "version"}, ending):
		form += " " + strings.ToUpper(ending)
	default:
		form += " VALUE"
	}
	if usual := strings.Trim(f.DefValue, "[]"); !slices.Contains([]string{"", "false", "0", "0s"}, usual) {
		if f.Value.Type() == "duration" {
			usual = strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(usual)
		}
		meaning += " (default: " + usual + ")"
	}
	return form, meaning
}

const helpWidth = 100

// wrap breaks text between words, and indents the lines after the first.
func wrap(text string, indent, width int) string {
	return screen.Wrap(text, indent, indent, width)
}

func flagLines(groups []FlagGroup, width int) (text string) {
	for _, group := range groups {
		if len(group.Flags) > 0 {
			text += "\n" + group.Title + ":\n"
		}
		for _, f := range group.Flags {
			form, meaning := Describe(f)
			text += fmt.Sprintf("  %-30s  %s\n", form, wrap(meaning, 34, width))
		}
	}
	return text
}

const settingsHelp = "Every command accepts every setting. Each is a flag, a variable (KEELSON_GIT_URL for --git-url) and a key " +
	"of the config file (git-url). A flag wins over a variable, and a variable over the file."

// helpText takes the terminal's width, or 0.
func helpText(cmd *cobra.Command, width int) (text string) {
	width = min(cmp.Or(width, helpWidth), helpWidth)
	about := cmd.Long
	if about == "" {
		about = cmd.Short + "."
	}
	for line := range strings.Lines(about) {
		line = strings.TrimRight(line, "\n")
		if !strings.HasPrefix(line, " ") && !strings.HasPrefix(line, "\t") {
			line = wrap(line, 0, width)
		}
		text += line + "\n"
	}
	if cmd.IsAdditionalHelpTopicCommand() {
		return text + flagLines(SettingsOf(cmd.Root()), width)
	}
	if cmd.HasAvailableSubCommands() {
		text += "\nUsage:\n  " + cmd.CommandPath() + " COMMAND [flags]\n\nCommands:\n"
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				text += fmt.Sprintf("  %-11s %s\n", sub.Name(), wrap(sub.Short, 14, width))
			}
		}
		more := cmd.CommandPath() + " COMMAND --help describes one. keelson help settings lists every setting."
		return text + "\n" + wrap(more, 0, width) + "\n"
	}
	text += "\nUsage:\n  " + cmd.UseLine() + "\n"
	if cmd.Example != "" {
		text += "\nExamples:\n" + cmd.Example + "\n"
	}
	text += flagLines(append([]FlagGroup{{"Flags", OwnFlags(cmd)}}, SettingsOf(cmd)...), width)
	if takesSettings(cmd) {
		text += "\n" + wrap("keelson help settings lists every setting, and the other ways to give one.", 0, width) + "\n"
	}
	return text
}

func addHelp(root *cobra.Command) {
	root.AddCommand(&cobra.Command{Use: "settings", Short: "Every setting", Long: settingsHelp})
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		_, _ = fmt.Fprint(cmd.OutOrStdout(), helpText(cmd, screenFor(cmd.OutOrStdout()).Width))
	})
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		// Left to itself, cobra answers a mistyped subcommand with help and status 0.
		if cmd.HasSubCommands() && !cmd.Runnable() {
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) {
		// These fail only for a flag that does not exist.
		if choices := config.Choices[f.Name]; choices != nil {
			_ = root.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		} else if strings.HasSuffix(f.Name, "-dir") {
			_ = root.MarkPersistentFlagDirname(f.Name)
		}
	})
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		if likely := config.Likely(unknown.GetSpecifiedName(), cmd.Flags()); likely != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, likely)
		}
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}
