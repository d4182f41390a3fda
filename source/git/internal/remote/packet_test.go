package remote

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"unicode"
)

// replay is a server whose whole answer is known beforehand.
type replay struct{ answer *packets }

func (r replay) open(context.Context, string) (session, error) { return r, nil }
func (r replay) close()                                        {}
func (r replay) advertise() (*packets, error)                  { return r.answer, nil }
func (r replay) send([]byte) (*packets, error)                 { return r.answer, nil }
func (r replay) end(err error) error                           { return err }

// FuzzAnswer checks that no answer yields a ref that was not asked for, or an error that is unsafe to print.
func FuzzAnswer(f *testing.F) {
	hash := strings.Repeat("ab", 20)
	for _, lines := range [][]string{
		{"# service=git-upload-pack", "", hash + " HEAD\x00side-band-64k", hash + " refs/tags/v1", hash + " refs/tags/v1^{}", ""},
		{"version 2", "fetch=shallow", "", hash + " refs/tags/v1 peeled:" + hash, hash + " refs/heads/main", ""},
		{"packfile", "\x01PACK", "\x02progress", "\x03out of\x1b[0m memory"},
		{"ERR access\x1b[0m denied"},
	} {
		var m message
		for _, line := range lines {
			if line == "" {
				m.flush()
			} else {
				m.line("%s", line)
			}
		}
		f.Add(m.Bytes())
	}
	f.Fuzz(func(t *testing.T, answer []byte) {
		c := client{connector: replay{newPackets(bytes.NewReader(answer))}}
		refs, listErr := c.Refs(t.Context(), []string{"refs/tags/"})
		for name := range refs {
			if !strings.HasPrefix(name, "refs/tags/") {
				t.Errorf("got the ref %q", name)
			}
		}
		_, packErr := io.Copy(io.Discard, &packReader{packets: newPackets(bytes.NewReader(answer))})
		for _, err := range []error{listErr, packErr} {
			if err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("the error holds a control character: %q", err)
			}
		}
	})
}
