package dir

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/tree"
)

// timestampGrain is the coarsest clock of a common file system.
const timestampGrain = 2 * time.Second

// stamp is what stat says of a file. It includes the change time, which no
// program can set back.
type stamp struct {
	device, inode           uint64
	size, modified, changed int64
	format                  uint32
}

func stampOf(stat *unix.Stat_t) stamp {
	//nolint:unconvert // the fields' types differ between systems
	return stamp{uint64(stat.Dev), stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), uint32(stat.Mode) & unix.S_IFMT}
}

func lstat(name string) (stamp, error) {
	var stat unix.Stat_t
	err := unix.Lstat(name, &stat)
	for errors.Is(err, unix.EINTR) {
		err = unix.Lstat(name, &stat)
	}
	return stampOf(&stat), err
}

func (s stamp) age() time.Duration { return time.Since(time.Unix(0, s.changed)) }

// file is an entry of a listing.
type file struct {
	// target is the file's path with every link resolved.
	target  string
	stamp   stamp
	id      string
	problem string
	// seen is when this machine first saw the stamp.
	seen time.Time
	// racy says that another write could still leave the stamp as it is.
	racy bool
}

// listing is the directory's files, by their path in the tree.
type listing struct {
	root  stamp
	files map[string]file
	// sorted is files as the tree takes them, once that has been asked for.
	sorted []tree.Entry
	// folders maps a folder's name in the tree to its resolved path.
	folders map[string]string
	// structure holds the folders and links, whose changes need a full scan.
	structure map[string]bool
	unknown   []string
	faults    []snapshot.Fault
	// inconsistent says that a folder vanished during the scan.
	inconsistent bool
	// shared says that other machines may write here, which raises no event.
	shared bool
}

func (t *tracker) newFile(target string, now stamp) file {
	t.serial++
	f := file{target: target, stamp: now, id: strconv.FormatUint(t.serial, 36), racy: now.age().Abs() < timestampGrain}
	f.seen = time.Now()
	if now.format != unix.S_IFREG {
		f.problem = "this is a pipe, socket or device, not a file; replace it with a file, or rename it"
	}
	return f
}

// update looks again at the dirty paths alone. It reports false if that is not
// enough, and a full scan is needed.
func (l *listing) update(t *tracker, dirty map[string]bool) bool {
	if l == nil || l.shared {
		return false
	}
	// No watch sees a folder further up being moved, or a mount.
	var root unix.Stat_t
	if unix.Stat(t.root, &root) != nil || stampOf(&root).device != l.root.device || root.Ino != l.root.inode {
		return false
	}
	for name := range dirty {
		folder, listed := l.folders[path.Dir(name)]
		if !listed || l.structure[name] {
			return false
		}
		target := filepath.Join(folder, path.Base(name))
		switch now, err := lstat(target); {
		case errors.Is(err, fs.ErrNotExist):
			// It may have gone with its whole folder.
			if _, err := lstat(folder); err != nil {
				return false
			}
			delete(l.files, name)
			l.resort(name)
		case err != nil, now.format == unix.S_IFLNK, now.format == unix.S_IFDIR:
			return false
		default:
			l.files[name] = t.newFile(target, now)
			l.resort(name)
		}
	}
	return true
}

func (f file) entry(name string) tree.Entry {
	return tree.Entry{Path: name, ID: f.id, Size: f.stamp.size, Problem: f.problem}
}

// entries gives the files, sorted by path.
func (l *listing) entries() []tree.Entry {
	if l.sorted == nil {
		l.sorted = make([]tree.Entry, 0, len(l.files))
		for _, name := range slices.Sorted(maps.Keys(l.files)) {
			l.sorted = append(l.sorted, l.files[name].entry(name))
		}
	}
	return slices.Clone(l.sorted)
}

// resort follows a change to one of files. Once a file has come or gone, all are sorted anew when next asked for.
func (l *listing) resort(name string) {
	f, exists := l.files[name]
	at, existed := slices.BinarySearchFunc(l.sorted, name, func(e tree.Entry, name string) int { return strings.Compare(e.Path, name) })
	if exists != existed {
		l.sorted = nil
	} else if exists {
		l.sorted[at] = f.entry(name)
	}
}

func (l *listing) stamps() map[string]stamp {
	stamps := make(map[string]stamp, len(l.files))
	for name, f := range l.files {
		stamps[name] = f.stamp
	}
	return stamps
}

func sameStamps(a, b map[string]stamp) bool { return (a == nil) == (b == nil) && maps.Equal(a, b) }
