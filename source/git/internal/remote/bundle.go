package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	maxBundleBytes = 4 << 30
	wholeBundle    = "make it with git bundle create FILE --all"
)

var errDamagedBundle = errors.New("the bundle is damaged, or still being copied; copy it again")

// bundle is a file from git bundle, indexed into a temporary bare repository.
type bundle struct {
	dir string
	// of is the file that dir was made from.
	of fs.FileInfo
}

// open gives the bundle as a repository, and reads the file only if that has changed.
func (b *bundle) open(ctx context.Context, path string, now fs.FileInfo) (*gogit.Repository, error) {
	if b.of != nil && os.SameFile(b.of, now) && b.of.Size() == now.Size() && b.of.ModTime().Equal(now.ModTime()) {
		if repo, err := openFolder(b.dir); err == nil { // A cleaner of temporary files may have been there.
			return repo, nil
		}
	}
	b.remove()
	if now.Size() > maxBundleBytes {
		return nil, fmt.Errorf("the bundle is over the limit of %d GiB", maxBundleBytes>>30)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	b.dir, err = os.MkdirTemp("", "keelson-bundle-")
	if err == nil {
		err = unbundle(file, b.dir)
	}
	if err != nil {
		b.remove()
		return nil, errors.Join(ctx.Err(), err)
	}
	b.of = now
	return openFolder(b.dir)
}

func (b *bundle) remove() {
	if b.dir != "" {
		_ = os.RemoveAll(b.dir) // Only temporary space is lost.
	}
	*b = bundle{}
}

func unbundle(file io.Reader, dir string) error {
	content := bufio.NewReader(file)
	refs, err := readBundleHeader(content)
	if err != nil {
		return err
	}
	repo, err := gogit.PlainInit(dir, true)
	if err != nil {
		return err
	}
	err = packfile.UpdateObjectStorage(repo.Storer, content)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("unpacking the bundle into %s: %w", os.TempDir(), pathErr.Err)
	} else if err != nil {
		return errDamagedBundle
	}
	for _, ref := range refs {
		if repo.Storer.HasEncodedObject(ref.Hash()) != nil {
			return errDamagedBundle
		}
		if err := repo.Storer.SetReference(ref); err != nil {
			return err
		}
	}
	return nil
}

// readBundleHeader gives the refs, HEAD among them, and leaves content at the pack.
func readBundleHeader(content *bufio.Reader) ([]*plumbing.Reference, error) {
	first, _ := content.ReadSlice('\n')
	if string(first) != "# v2 git bundle\n" && string(first) != "# v3 git bundle\n" {
		return nil, errNoRepository
	}
	var refs []*plumbing.Reference
	for total := 0; total < maxList; {
		data, err := content.ReadSlice('\n')
		total += len(data)
		line := strings.TrimSuffix(string(data), "\n")
		hash, text, _ := strings.Cut(line, " ")
		switch name := plumbing.ReferenceName(text); {
		case err != nil:
			return nil, errDamagedBundle
		case line == "":
			return withHead(refs), nil
		case line == "@object-format=sha1":
		case line == "@object-format=sha256":
			return nil, errSHA256
		case line[0] == '-', line[0] == '@':
			// The cache may be deleted at any time, so it can't stand in for what a bundle leaves out.
			return nil, errors.New("the bundle holds only a part of the repository; " + wholeBundle)
		case !plumbing.IsHash(hash) || name.Validate() != nil:
			return nil, errDamagedBundle
		case name == plumbing.HEAD || strings.HasPrefix(text, "refs/"):
			refs = append(refs, plumbing.NewHashReference(name, plumbing.NewHash(hash)))
		}
	}
	return nil, errDamagedBundle
}

// withHead makes the only branch the default one, if the bundle names no other.
func withHead(refs []*plumbing.Reference) []*plumbing.Reference {
	branches := slices.DeleteFunc(slices.Clone(refs), func(ref *plumbing.Reference) bool { return !ref.Name().IsBranch() })
	if len(branches) != 1 {
		return refs
	}
	// A HEAD of the bundle's own comes later, and replaces this one.
	return slices.Insert(refs, 0, plumbing.NewHashReference(plumbing.HEAD, branches[0].Hash()))
}
