package remote

import (
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
)

// writeNote stores a commit that is only a message, and gives it and its tree.
func writeNote(into storer.EncodedObjectStorer, text []byte, when time.Time) ([]plumbing.Hash, error) {
	tree, err := putObject(into, &object.Tree{})
	if err != nil {
		return nil, err
	}
	commit, err := writeCommit(into, tree, string(text), when)
	return []plumbing.Hash{commit, tree}, err
}

// writeCommit stores a commit of Keelson's own, with no parent.
func writeCommit(into storer.EncodedObjectStorer, tree plumbing.Hash, message string, when time.Time) (plumbing.Hash, error) {
	author := object.Signature{Name: "keelson", Email: "keelson@localhost", When: when.UTC()}
	return putObject(into, &object.Commit{Author: author, Committer: author, Message: message, TreeHash: tree})
}

func putObject(into storer.EncodedObjectStorer, o object.Object) (plumbing.Hash, error) {
	raw := into.NewEncodedObject()
	if err := o.Encode(raw); err != nil {
		return plumbing.ZeroHash, err
	}
	return into.SetEncodedObject(raw)
}
