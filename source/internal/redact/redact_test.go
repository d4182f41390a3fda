package redact

import "testing"

func TestText(t *testing.T) {
	for _, row := range []struct {
		name, text string
		secrets    []string
		want       string
	}{
		{"each use", "hunter2 is not hunter2", []string{"hunter2"}, "*** is not ***"},
		{"quoted by Go", `bad value "a\"b\nc"`, []string{"a\"b\nc"}, `bad value "***"`},
		{"one inside another", "x hunter2000 y", []string{"hunter2", "hunter2000"}, "x *** y"},
		{"two that overlap", "x abcdefgh y", []string{"abcdef", "defgh"}, "x *** y"},
		{"one that overlaps itself", "x ababab", []string{"abab"}, "x ***"},
		{"too short to hide", "the git server", []string{"git", ""}, "the git server"},
	} {
		t.Run(row.name, func(t *testing.T) {
			if got := Text(row.text, row.secrets...); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}
