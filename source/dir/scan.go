package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.io/keelson/source/internal/fserror"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/targets"
	"keelson.io/keelson/source/tree"
)

const (
	// maxEntries stops a link that leads to some vast part of the disk.
	maxEntries = 200_000
	maxLinks   = 40
)

// scanner lists the whole directory, and watches what it finds.
type scanner struct {
	*listing
	tracker *tracker
	// above holds the resolved folders on the way to the current one.
	above []string
}

func (t *tracker) scan(ctx context.Context) (*listing, error) {
	s := scanner{tracker: t, listing: &listing{files: map[string]file{}, folders: map[string]string{}, structure: map[string]bool{}}}
	if t.root == "" {
		return nil, errors.New("no directory is set; set --manifests-dir")
	}
	root, found, err := s.resolve("/", t.root)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the directory %s: %w; create it, or correct the path", t.root, fs.ErrNotExist)
	case err == nil && found.format != unix.S_IFDIR:
		return nil, fmt.Errorf("%s is not a directory; give the folder that holds the files", t.root)
	case err == nil:
		s.root, s.shared = found, sharedFileSystem(root)
		err = s.folder(ctx, ".", root)
	}
	if err != nil {
		return nil, fmt.Errorf("can't read the directory %s: %w", t.root, fserror.WithoutPath(err))
	}
	return s.listing, nil
}

// folder lists one folder. Only the root's being unreadable is an error.
func (s *scanner) folder(ctx context.Context, name, target string) error {
	s.tracker.events.watchFolder(target, name)
	children, err := os.ReadDir(target)
	if err != nil {
		if name == "." {
			return err
		}
		s.unreadable(name, err)
		return nil
	}
	s.folders[name], s.above = target, append(s.above, target)
	defer func() { s.above = s.above[:len(s.above)-1] }()
	for _, child := range children {
		if len(s.files)+len(s.structure) >= maxEntries {
			return fmt.Errorf("it holds more than the limit of %d files and folders; move out what is not a manifest", maxEntries)
		}
		if err := s.child(ctx, path.Join(name, child.Name()), filepath.Join(target, child.Name())); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *scanner) unreadable(name string, err error) {
	s.unknown = append(s.unknown, name)
	switch {
	case fserror.IsAbsent(err):
		s.inconsistent = true
	case path.Base(name) != "lost+found":
		s.faults = append(s.faults, snapshot.Fault{
			File: name, Cause: "can't be read: " + fserror.WithoutPath(err).Error(),
			Hint: "let Keelson's user read it, or list it in .keelsonignore",
		})
	}
}

func (s *scanner) child(ctx context.Context, name, target string) error {
	found, err := lstat(target)
	if err != nil {
		if errors.Is(err, fs.ErrNotExist) && isDotfile(name) {
			return nil
		}
		s.structure[name] = true
		s.unreadable(name, err)
		// Taken for absent, these would let in the files that they keep out.
		if !fserror.IsAbsent(err) && (isDotfile(name) || name == targets.FileName || strings.HasSuffix(name, ".skip")) {
			s.files[name] = file{problem: "can't be read: " + fserror.WithoutPath(err).Error() + "; let Keelson's user read it"}
		}
		return nil
	}
	if found.format == unix.S_IFLNK {
		s.structure[name] = true
		target, found, err = s.resolve(filepath.Dir(target), filepath.Base(target))
		if err != nil {
			s.brokenLink(name, err)
			return nil
		}
	}
	if found.format != unix.S_IFDIR {
		s.file(name, target, found)
		return nil
	}
	s.structure[name] = true
	switch {
	case isDotfile(name):
	case slices.ContainsFunc(s.above, func(above string) bool { return strings.HasPrefix(above+"/", strings.TrimSuffix(target, "/")+"/") }):
		s.unknown = append(s.unknown, name)
		s.faults = append(s.faults,
			snapshot.Fault{File: name, Cause: "the link leads to a folder that holds it, and is not followed", Hint: "remove it", Warning: true})
	default:
		return s.folder(ctx, name, target)
	}
	return nil
}

func isDotfile(name string) bool { return strings.HasPrefix(path.Base(name), ".") }

func (s *scanner) file(name, target string, found stamp) {
	if last := s.tracker.listing; last != nil {
		if old, ok := last.files[name]; ok && old.stamp == found && old.target == target && !old.racy {
			s.files[name] = old
			return
		}
	}
	s.files[name] = s.tracker.newFile(target, found)
}

// brokenLink can't tell a file from a folder, so it stands for both.
func (s *scanner) brokenLink(name string, err error) {
	fault := snapshot.Fault{
		File: name, Cause: "the link can't be followed: " + fserror.WithoutPath(err).Error(),
		Hint: "restore its target, or remove it", Warning: true,
	}
	if errors.Is(err, fs.ErrNotExist) {
		fault.Cause = "the link's target does not exist"
	}
	s.files[name] = file{problem: fault.Cause + "; " + fault.Hint}
	if isDotfile(name) || tree.IsManifest(name) {
		return
	}
	s.unknown, s.faults = append(s.unknown, name), append(s.faults, fault)
}

// resolve follows a path from a resolved folder. Unlike filepath.EvalSymlinks
// it watches each link on the way, and the place where the way ends, so that a
// swapped link or a target that appears is seen.
func (s *scanner) resolve(from, route string) (string, stamp, error) {
	events, steps, links := s.tracker.events, strings.Split(route, "/"), 0
	for len(steps) > 0 {
		next := filepath.Join(from, steps[0])
		steps = steps[1:]
		found, err := lstat(next)
		if events != nil && (err != nil || len(steps) == 0 || found.format != unix.S_IFDIR) {
			events.watchAnchor(next, found.format == unix.S_IFREG)
			found, err = lstat(next) // it may have changed before the watch began
		}
		switch {
		case err != nil:
			return "", stamp{}, err
		case found.format == unix.S_IFLNK:
			links++
			if links > maxLinks {
				return "", stamp{}, unix.ELOOP
			}
			to, err := os.Readlink(next)
			if err != nil {
				return "", stamp{}, err
			}
			if filepath.IsAbs(to) {
				from = "/"
			}
			steps = append(strings.Split(to, "/"), steps...)
		case len(steps) == 0:
			return next, found, nil
		default:
			from = next
		}
	}
	return "", stamp{}, fs.ErrNotExist
}
