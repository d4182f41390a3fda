//go:build node

package guest

import (
	"fmt"
	"os"

	"keelson.io/keelson/deploy/transcript"
)

// inReadersShell starts a script. Each gets a new shell, so the working directory is handed on in a file.
const inReadersShell = `cd "$(</run/cwd)"; trap 'pwd >/run/cwd' EXIT; `

// tutorialWorks follows the tutorial as its reader does. It runs each sh block
// once, and repeats each command of a console block until it prints what is shown.
func tutorialWorks(s scene) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	s.must(err)
	s.installCNI()
	s.installKeelson()
	s.write("/run/cwd", "/root")
	checked := 0
	for _, block := range transcript.Blocks(string(page)) {
		switch block.Language {
		case "sh":
			s.run(inReadersShell + block.Code)
		case "console":
			for _, command := range block.Commands() {
				s.awaitShown(command)
				checked++
			}
		default:
			s.Fatalf("the tutorial has a block of %q, which would go untested", block.Language)
		}
	}
	if checked == 0 {
		s.Fatal("the tutorial shows no output to check")
	}
}

// awaitShown ignores the exit status, as the reader does.
func (s scene) awaitShown(command transcript.Command) {
	s.Helper()
	defer s.announce(command.Script)()
	s.eventually(func() error {
		output, err := s.try(inReadersShell + command.Script + " || true")
		if err == nil && !command.Matches(output) {
			return fmt.Errorf("%s\nprinted:\n%s\nbut the tutorial shows:\n%s", command.Script, output, command.Shown)
		}
		return err
	})
}
