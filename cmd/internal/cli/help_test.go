package cli

import (
	"strings"
	"testing"
)

func TestHelpFitsANarrowTerminal(t *testing.T) {
	for line := range strings.SplitSeq(helpText(Tree(""), 60), "\n") {
		if len(line) > 60 {
			t.Errorf("%q is too long", line)
		}
	}
}

func TestHelpListsTheSettingsThatMatter(t *testing.T) {
	root := Tree("")
	for _, row := range []struct{ command, has, lacks string }{
		{"run", "--listen ADDRESS", "--wait"},
		{"sync", "--wait", "--listen"},
		{"diff", "--job-image IMAGE", "--wait"},
		{"validate", "--manifests-dir DIR", "--kubeconfig"},
		{"retry", "--kubeconfig FILE", "--git-url"},
		{"version", "Usage", "--config"},
		{"settings", "--git-heartbeat TIME", "Usage"},
	} {
		cmd, _, err := root.Find([]string{row.command})
		if text := helpText(cmd, 0); err != nil || !strings.Contains(text, row.has) || strings.Contains(text, row.lacks) {
			t.Errorf("%s: want %q and no %q (%v) in\n%s", row.command, row.has, row.lacks, err, text)
		}
	}
	for command, listed := range settingsByCommand {
		if _, rest, err := root.Find(strings.Fields(command)); err != nil || len(rest) > 0 {
			t.Errorf("help is arranged for %s, which is no command", command)
		}
		for _, flag := range listed.flags {
			if root.PersistentFlags().Lookup(flag) == nil {
				t.Errorf("the help of %s lists --%s, which is no setting", command, flag)
			}
		}
	}
}
