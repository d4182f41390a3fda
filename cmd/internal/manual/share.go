package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"

	"keelson.io/keelson/cmd/internal/cli"
)

// writeShare fills dir/man and dir/completions.
func writeShare(root *cobra.Command, dir string) error {
	man, completions := filepath.Join(dir, "man"), filepath.Join(dir, "completions")
	if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	for _, cmd := range append(leaves(root), root) {
		var page bytes.Buffer
		zipper := gzip.NewWriter(&page)
		_, err := zipper.Write(md2man.Render([]byte(manPage(cmd))))
		if err := errors.Join(err, zipper.Close(),
			os.WriteFile(filepath.Join(man, pageName(cmd)+".1.gz"), page.Bytes(), 0o644)); err != nil {
			return err
		}
	}
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(completions, "keelson.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_keelson")),
		root.GenFishCompletionFile(filepath.Join(completions, "keelson.fish"), true))
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// manPage has no date, so that it is the same whenever it is built.
func manPage(cmd *cobra.Command) string {
	text := fmt.Sprintf("%% %s 1 \"\" \"Keelson %s\"\n\n# NAME\n%s - %s\n\n# SYNOPSIS\n", strings.ToUpper(pageName(cmd)),
		cmd.Root().Version, pageName(cmd), markup.Replace(cmd.Short))
	if cmd.HasParent() {
		text += synopsis(cmd) + "\n# DESCRIPTION\n" + about(cmd) + examples(cmd)
	} else {
		text += "```\nkeelson COMMAND [flags]\n```\n\n# COMMANDS\n"
		for _, sub := range leaves(cmd) {
			text += fmt.Sprintf("**%s**(1)\n: %s\n\n", pageName(sub), markup.Replace(sub.Short))
		}
		text += "# SETTINGS\nEvery command accepts every setting below, as a flag, as a variable (KEELSON\\_GIT\\_URL for --git-url), " +
			"or as a key (git-url) of /etc/keelson/config.yaml and the files in /etc/keelson/config.yaml.d. They win in that order.\n"
	}
	groups := cli.SettingsOf(cmd)
	if cmd.HasParent() {
		groups = append([]cli.FlagGroup{{Title: "Options", Flags: cli.OwnFlags(cmd)}}, groups...)
	}
	for _, group := range groups {
		if len(group.Flags) > 0 {
			text += "\n# " + strings.ToUpper(group.Title) + "\n"
		}
		for _, f := range group.Flags {
			form, meaning := cli.Describe(f)
			text += fmt.Sprintf("**%s**\n: %s\n\n", form, markup.Replace(meaning))
		}
	}
	if cmd.HasParent() {
		return text + "\n# SEE ALSO\n**keelson**(1)\n"
	}
	return text + "\n# SEE ALSO\nThe manual in /usr/share/doc/keelson.\n"
}
