package screen

import "testing"

func TestALongCellWrapsAtWordsBelowItself(t *testing.T) {
	for width, want := range map[int]string{
		0:  "  held  deleting it can destroy data\n",
		24: "  held  deleting it can\n        destroy data\n",
		14: "  held\n    deleting\n    it can\n    destroy\n    data\n",
	} {
		s := Screen{Width: width}
		s.table([][]cell{cells("held", "deleting it can destroy data")})
		if s.String() != want {
			t.Errorf("at width %d: got %q, want %q", width, s.String(), want)
		}
	}
}

func TestMessagesWrapAndDiffsDoNot(t *testing.T) {
	for want, write := range map[string]func(*Screen){
		"  the node is not\n  ready\n":          func(s *Screen) { s.line(cell{text: "  the node is not ready"}) },
		"held  it can destroy\n      data\n":    func(s *Screen) { s.Say("held  ", "it can destroy  data") },
		"a lead that is long:\n    why\n":       func(s *Screen) { s.Say("a lead that is long: ", "why") },
		"twelve-chars exactly\n":                func(s *Screen) { s.Say("twelve-chars ", "exactly") },
		"a file with a long\nname: ok\n":        func(s *Screen) { s.line(cells("a file with a long name: ", "ok")...) },
		"  error: there is no\n  such kind\n":   func(s *Screen) { s.indented(1, red, "error: there is no\nsuch kind") },
		"    +word: one two three four five \n": func(s *Screen) { s.hunks("+word: one two three four five \n") },
	} {
		s := &Screen{Width: 20}
		write(s)
		if s.String() != want {
			t.Errorf("got %q, want %q", s.String(), want)
		}
	}
}
