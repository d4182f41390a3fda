//go:build node

package guest

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// tutorialWorks follows the tutorial as its reader does. It runs each sh block
// once, and repeats each command of a console block until it prints what is shown.
func tutorialWorks(s scene) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	s.must(err)
	s.installCNI()
	s.installKeelson()
	s.write("/run/cwd", "/root")
	// Each script gets a new shell, so the working directory is handed on in a file.
	const inReadersShell = `cd "$(</run/cwd)"; trap 'pwd >/run/cwd' EXIT; `
	checked := 0
	for _, block := range fencedBlock.FindAllStringSubmatch(string(page), -1) {
		switch language, code := block[1], block[2]; language {
		case "sh":
			s.run(inReadersShell + code)
		case "console":
			for _, step := range strings.Split("\n"+code, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(step, "\n")
				s.awaitShown(inReadersShell+command, shown)
				checked++
			}
		default:
			s.Fatalf("the tutorial has a block of %q, which would go untested", language)
		}
	}
	if checked == 0 {
		s.Fatal("the tutorial shows no output to check")
	}
}

// awaitShown compares the whole output but for spacing, and "..." stands for any
// text. It ignores the exit status, as the reader does.
func (s scene) awaitShown(script, shown string) {
	s.Helper()
	defer s.announce(script)()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(words(shown)), `\.\.\.`, ".*") + "$")
	s.eventually(func() error {
		output, err := s.try(script + " || true")
		if err == nil && !pattern.MatchString(words(output)) {
			return fmt.Errorf("%s\nprinted:\n%s\nbut the tutorial shows:\n%s", script, output, shown)
		}
		return err
	})
}
