package dir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// writeSteps has more than the close, because only events of one queue are in
// order: a close counts if no write came after it.
const writeSteps = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_MOVE | unix.IN_DELETE

// closeWatcher learns from inotify when a writer closes a file, which fsnotify
// does not export. It watches only folders in which a lease may be refused.
type closeWatcher struct {
	events    *eventLog
	canLease  bool
	goroutine sync.WaitGroup

	mu sync.Mutex
	// file is nil until a folder needs it. It lets the runtime's poller wait on fd.
	file    *os.File
	fd      int
	watches map[string]int
	// folders can hold several paths for one watch, through a rename or a bind mount.
	folders map[int][]string
	buffer  [16 << 10]byte
}

func newCloseWatcher(events *eventLog, probe leaseProbe) *closeWatcher {
	return &closeWatcher{
		events: events, canLease: canLeaseAnyFile(probe),
		watches: map[string]int{}, folders: map[int][]string{},
	}
}

func (c *closeWatcher) open() error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "inotify")
	raw, err := file.SyscallConn()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	c.file, c.fd = file, fd
	c.goroutine.Go(func() {
		// The callback runs whenever there are events; only closing the file ends this.
		_ = raw.Read(func(uintptr) bool {
			c.drain()
			return false
		})
	})
	return nil
}

func (c *closeWatcher) close() error {
	if c.file == nil {
		return nil
	}
	defer c.goroutine.Wait()
	return c.file.Close()
}

func (c *closeWatcher) add(folder string) error {
	if c.canLease && !sharedFileSystem(folder) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil {
		if err := c.open(); err != nil {
			return err
		}
	}
	watch, err := unix.InotifyAddWatch(c.fd, folder, writeSteps|unix.IN_ONLYDIR|unix.IN_EXCL_UNLINK)
	if err != nil || c.watches[folder] == watch {
		return err
	}
	c.detach(folder)
	c.watches[folder] = watch
	c.folders[watch] = append(c.folders[watch], folder)
	return nil
}

func (c *closeWatcher) remove(folder string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.detach(folder)
}

func (c *closeWatcher) detach(folder string) {
	watch, ok := c.watches[folder]
	if !ok {
		return
	}
	delete(c.watches, folder)
	c.folders[watch] = slices.DeleteFunc(c.folders[watch], func(f string) bool { return f == folder })
	if len(c.folders[watch]) == 0 {
		delete(c.folders, watch)
		_, _ = unix.InotifyRmWatch(c.fd, uint32(watch)) // It fails if the folder took the watch with it.
	}
}

// drain records every event that the kernel has queued.
func (c *closeWatcher) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.file != nil {
		size, err := unix.Read(c.fd, c.buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || size == 0 {
			return
		}
		for events := c.buffer[:size]; len(events) >= unix.SizeofInotifyEvent; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			c.dispatch(int(watch), mask, string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")))
			events = events[end:]
		}
	}
}

func (c *closeWatcher) dispatch(watch int, mask uint32, name string) {
	var step change
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		c.events.forgetWriteSteps()
		return
	case mask&unix.IN_CREATE != 0:
		step = created
	case mask&unix.IN_MODIFY != 0:
		step = written
	case mask&unix.IN_CLOSE_WRITE != 0:
		step = closed
	case mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0:
		step = removed
	case mask&unix.IN_MOVED_TO != 0:
		step = movedIn
	default:
		return
	}
	for _, folder := range c.folders[watch] {
		c.events.recordWriteStep(filepath.Join(folder, name), step)
	}
}
