package main

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.io/keelson/cmd/internal/cli"
	"keelson.io/keelson/cmd/internal/config"
)

// marks describes each keelson.io/ annotation, label and finalizer.
//
//go:embed marks.md
var marks string

const exitStatuses = `| status | meaning |
|---|---|
| 0 | All is well. |
| 1 | The command ran, and found a fault, a held step or a change. |
| 2 | It could not start: a bad flag or config, no source, no cluster. |
`

// leaves lists the commands that do something, in the order of the help.
func leaves(cmd *cobra.Command) (all []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		switch {
		case !sub.IsAvailableCommand() || sub.Name() == "completion":
		case sub.HasSubCommands():
			all = append(all, leaves(sub)...)
		default:
			all = append(all, sub)
		}
	}
	return all
}

var markup = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`)

// about is a command's help text as Markdown.
func about(cmd *cobra.Command) (text string) {
	if cmd.Long == "" {
		return markup.Replace(cmd.Short) + ".\n"
	}
	for line := range strings.Lines(strings.TrimSpace(cmd.Long) + "\n") {
		if !strings.HasPrefix(line, "  ") {
			text += markup.Replace(line)
			continue
		}
		if !strings.HasSuffix(text, "\n\n") &&
			!strings.HasPrefix(text[strings.LastIndex(strings.TrimSuffix(text, "\n"), "\n")+1:], "    ") {
			text += "\n"
		}
		text += "  " + line
	}
	return text
}

func synopsis(cmd *cobra.Command) string {
	text := strings.TrimSuffix(cmd.UseLine(), " [flags]") + "\n"
	return "```\n" + text + "```\n"
}

func examples(cmd *cobra.Command) (text string) {
	if cmd.Example == "" {
		return ""
	}
	for line := range strings.Lines(strings.TrimRight(cmd.Example, "\n") + "\n") {
		text += strings.TrimPrefix(line, "  ")
	}
	return "\n```sh\n" + text + "```\n"
}

func flagTable(flags []*pflag.Flag) string {
	if len(flags) == 0 {
		return ""
	}
	text := "\n| flag | meaning |\n|---|---|\n"
	for _, f := range flags {
		form, meaning := cli.Describe(f)
		text += fmt.Sprintf("| `%s` | %s |\n", form, markup.Replace(meaning))
	}
	return text
}

func reference(root *cobra.Command) string {
	text := "# Reference\n\n`make generate` writes this page from the code.\n\n## Exit status\n\n" + exitStatuses + "\n## Commands\n"
	for _, cmd := range leaves(root) {
		text += "\n### " + cmd.CommandPath() + "\n\n" + synopsis(cmd) + "\n" + about(cmd) + flagTable(cli.OwnFlags(cmd)) + examples(cmd)
	}
	text += "\n### keelson completion\n\n```\nkeelson completion bash|zsh|fish|powershell\n```\n\nPrint a shell's " +
		"completion script. The packages install those of bash, zsh and fish.\n"

	text += "\n## Settings\n\nEvery command accepts every setting. " +
		"`--git-url` is also the variable `KEELSON_GIT_URL` and the key `git-url` of the " +
		"[config file](../guides/install.md#configure). A TIME is written as `30s`, `5m` or `1h30m`, and a LIST with commas.\n"
	for _, group := range cli.SettingsOf(root) {
		text += "\n### " + group.Title + "\n" + flagTable(group.Flags)
	}

	keys := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(config.Source).Flags(keys)
	text += "\n### Keys of a source\n\nAn item of the config file's `sources` takes " +
		names(keys, func(flag string) string { return flag }) + ".\n"
	text += "\n### Credentials\n\nA [credential](../guides/install.md#secrets) can stand in for a setting that names a file: " +
		names(root.PersistentFlags(), config.Credential) + ".\n"
	return text + "\n" + marks
}

// names lists what name gives for each flag, if anything.
func names(flags *pflag.FlagSet, name func(flag string) string) string {
	var all []string
	flags.VisitAll(func(f *pflag.Flag) {
		if n := name(f.Name); n != "" {
			all = append(all, "`"+n+"`")
		}
	})
	return strings.Join(all, ", ")
}
