package transcript

import (
	"slices"
	"testing"
)

func TestBlocksAndTheirCommands(t *testing.T) {
	blocks := Blocks("# Page\n```\n```\n## One\n```sh\n## a comment\n```\n## Two\ntext\n```console\n$ a\n$ b\nx $ y\n```\n")
	want := []Block{{}, {"One", "sh", "## a comment\n"}, {"Two", "console", "$ a\n$ b\nx $ y\n"}}
	if !slices.Equal(blocks, want) {
		t.Fatalf("got %q, want %q", blocks, want)
	}
	if got, want := blocks[2].Commands(), []Command{{"a", ""}, {"b", "x $ y\n"}}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		shown, output string
		want          bool
	}{
		{"a  b\n", "a\nb", true},
		{"a\n...\nd", "a\nb\nc\nd\n", true},
		{"a ... b", "a b", true},
		{"a ...", "b a", false},
		{"a", "a b", false},
		{"1.0", "120", false},
		{"", "a", false},
	} {
		if got := (Command{Shown: c.shown}).Matches(c.output); got != c.want {
			t.Errorf("%q against %q: got %t", c.shown, c.output, got)
		}
	}
}
