package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"keelson.io/keelson/source/git/internal/remote"
	"keelson.io/keelson/source/git/internal/store"
)

const (
	// maxNote is the most that a ref of a StatusRepo can hold, in bytes.
	maxNote = 8 << 10
	// maxNoteCommit leaves room for a commit's headers.
	maxNoteCommit = maxNote + 1024
	statusTimeout = 2 * time.Minute
)

// StatusRepo is a repository in which each ref holds one short note: the message of
// a commit with no parent. It is safe for concurrent use.
type StatusRepo struct {
	name   string
	remote remote.Remote

	mu sync.Mutex
	// commits are those of the last Read, which the next needn't fetch.
	commits notes
}

// NewStatusRepo checks the address. It does not reach the remote.
func NewStatusRepo(url string, auth Auth) (*StatusRepo, error) {
	r, name, err := remote.New(url, remote.Options(auth))
	if err != nil {
		return nil, err
	}
	return &StatusRepo{name: name, remote: r}, nil
}

// Close drops idle connections.
func (r *StatusRepo) Close() { r.remote.Close() }

// String gives the repository's address, with no credentials.
func (r *StatusRepo) String() string { return r.name }

// Read gives the note of each ref that starts with a prefix. A ref that holds
// anything else has an empty note.
func (r *StatusRepo) Read(ctx context.Context, prefixes ...string) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	read, err := r.read(ctx, prefixes)
	// A writer can replace a commit between the list and the fetch.
	for tries := 1; tries < 4 && errors.Is(err, remote.ErrNotOffered); tries++ {
		read, err = r.read(ctx, prefixes)
	}
	if err != nil {
		return nil, &remoteError{name: r.name, err: err}
	}
	return read, nil
}

func (r *StatusRepo) read(ctx context.Context, prefixes []string) (map[string][]byte, error) {
	refs, err := r.remote.Refs(ctx, prefixes)
	if err != nil {
		return nil, err
	}
	commits := notes{}
	var wants []plumbing.Hash
	for _, hash := range refs {
		if _, twice := commits[hash]; twice {
			continue
		}
		var known bool
		commits[hash], known = r.commits[hash]
		if !known {
			wants = append(wants, hash)
		}
	}
	if len(wants) > 0 {
		if err := r.remote.Fetch(ctx, remote.Request{Wants: wants, Depth: 1, CommitsOnly: true}, commits); err != nil {
			return nil, err
		}
	}
	r.commits = commits
	read := make(map[string][]byte, len(refs))
	for name, hash := range refs {
		_, read[name], _ = bytes.Cut(commits[hash], []byte("\n\n"))
	}
	return read, nil
}

// Write replaces the note of a ref.
func (r *StatusRepo) Write(ctx context.Context, ref string, note []byte) error {
	if len(note) > maxNote {
		return fmt.Errorf("the note is over the limit of %d KiB", maxNote>>10)
	}
	if err := plumbing.ReferenceName(ref).Validate(); err != nil {
		return fmt.Errorf("%q: %w", ref, err)
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	refs, err := r.remote.Refs(ctx, []string{ref})
	if err == nil {
		err = r.remote.Push(ctx, ref, refs[ref], note, time.Now())
	}
	if err != nil {
		return &remoteError{name: r.name, err: err}
	}
	return nil
}

// notes is a store that keeps only the small commits that were asked for,
// whatever a writer has pushed.
type notes map[plumbing.Hash][]byte

func (n notes) Get(hash plumbing.Hash) (plumbing.ObjectType, []byte, error) {
	if n[hash] == nil {
		return 0, nil, store.ErrMissing
	}
	return plumbing.CommitObject, n[hash], nil
}

func (n notes) Put(kind plumbing.ObjectType, size int64, write func(io.Writer) error) (plumbing.Hash, error) {
	if kind != plumbing.CommitObject || size > maxNoteCommit {
		return plumbing.ZeroHash, write(io.Discard)
	}
	var data bytes.Buffer
	if err := write(&data); err != nil {
		return plumbing.ZeroHash, err
	}
	hash := plumbing.ComputeHash(kind, data.Bytes())
	if _, wanted := n[hash]; wanted {
		n[hash] = data.Bytes()
	}
	return hash, nil
}
