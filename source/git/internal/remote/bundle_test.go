package remote

import (
	"bufio"
	"bytes"
	"strings"
	"testing"
)

// FuzzBundleHeader checks that no header yields a ref whose file would lie outside the repository.
func FuzzBundleHeader(f *testing.F) {
	hash := strings.Repeat("ab", 20)
	f.Add([]byte("# v2 git bundle\n" + hash + " HEAD\n" + hash + " refs/heads/main\n\nPACK"))
	f.Add([]byte("# v3 git bundle\n@object-format=sha1\n" + hash + " refs/../config\n-" + hash + "\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		refs, _ := readBundleHeader(bufio.NewReader(bytes.NewReader(data)))
		for _, ref := range refs {
			if name := ref.Name().String(); name != "HEAD" && !strings.HasPrefix(name, "refs/") || strings.Contains(name, "..") {
				t.Errorf("got the ref %q", name)
			}
		}
	})
}
