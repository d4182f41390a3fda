package kustomize

import (
	"strings"
	"testing"
)

func TestParseAddress(t *testing.T) {
	const own = "the text itself"
	for _, c := range []struct {
		name, text string
		want       Address
		wantError  string
	}{
		{name: "a raw file", text: "https://h.test/o/r/main/a.yaml", want: Address{File: own}},
		{name: "a file at the top of a host", text: "https://h.test/install", want: Address{File: own}},
		{name: "a file below .github", text: "https://h.test/o/r/.github/a.yml?t=1", want: Address{File: own}},
		{name: "two slashes", text: "https://h.test/g/o/r//a/b?ref=v1&timeout=9",
			want: Address{Repository: "https://h.test/g/o/r", Ref: "v1", Folder: "a/b"}},
		{name: "the .git suffix", text: "git::http://h.test:81/r.git/a?version=v1",
			want: Address{Repository: "http://h.test:81/r.git", Ref: "v1", Folder: "a"}},
		{name: "Azure's _git", text: "https://h.test/o/p/_git/r/a", want: Address{Repository: "https://h.test/o/p/_git/r", Folder: "a"}},
		{name: "no mark, so either", text: "https://h.test/o/r/a/?ref=x/y",
			want: Address{File: own, Repository: "https://h.test/o/r", Ref: "x/y", Folder: "a"}},
		{name: "GitHub with no scheme", text: "github.com/o/r/a?ref=v1",
			want: Address{Repository: "https://github.com/o/r", Ref: "v1", Folder: "a"}},
		{name: "GitHub by SSH", text: "ssh://git@github.com/o/r", want: Address{Repository: "git@github.com:o/r", Folder: "."}},
		{name: "scp's form", text: "git@h.test:o/r.git//a", want: Address{Repository: "git@h.test:o/r.git", Folder: "a"}},
		{name: "SSH with a port", text: "ssh://git@h.test:2222/o/r/a", want: Address{Repository: "ssh://git@h.test:2222/o/r", Folder: "a"}},
		{name: "a path on the server", text: "file:///etc//x", wantError: "only https"},
		{name: "out of the repository", text: "https://h.test/o/r//../x", wantError: "leads out"},
		{name: "no repository", text: "git@h.test:", wantError: "names no repository"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.want.File == own {
				c.want.File = c.text
			}
			got, err := parseAddress(c.text, resource)
			if got != c.want || (err == nil) != (c.wantError == "") || err != nil && !strings.Contains(err.Error(), c.wantError) {
				t.Errorf("got %s and %v, want %s and %q", got.Identity(), err, c.want.Identity(), c.wantError)
			}
		})
	}
}
