package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"keelson.io/keelson/source/tree"
)

// quiet is how long a file must stand still to count as whole, where nothing
// tells whether it is open.
const quiet = 300 * time.Millisecond

var errChanged = fmt.Errorf("changed since it was listed: %w", tree.ErrWriting)

// read returns the file as it was listed and whole, or tree.ErrWriting.
func (f file) read(ctx context.Context, t *tracker, shared bool) (data []byte, err error) {
	// O_NONBLOCK, in case a pipe has taken the file's place.
	opened, err := os.OpenFile(f.target, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, opened.Close()) }()
	fd := int(opened.Fd())
	if err := f.awaitWhole(ctx, fd, t, shared); err != nil {
		return nil, err
	}
	if err := f.unchanged(fd); err != nil {
		return nil, err
	}
	data = make([]byte, f.stamp.size)
	_, err = io.ReadFull(opened, data)
	if changed := f.unchanged(fd); changed != nil {
		return nil, changed
	}
	return data, err
}

func (f file) unchanged(fd int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stampOf(&stat) != f.stamp {
		return errChanged
	}
	return nil
}

// awaitWhole asks the kernel whether the file has a writer, or failing that
// the events, or failing those the clock.
func (f file) awaitWhole(ctx context.Context, fd int, t *tracker, shared bool) error {
	if writer, known := t.hasWriter(fd); known {
		if writer {
			t.events.awaitClose(f.target)
			return tree.ErrWriting
		}
		t.events.forgetWriteStep(f.target)
		return nil
	}
	switch last := t.events.lastWriteStep(f.target); {
	case last == written, last == created && f.stamp.size == 0:
		return tree.ErrWriting
	case last != closed && last != movedIn && f.stillFor(shared) < quiet:
		sleep(ctx, quiet-f.stillFor(shared))
	}
	return ctx.Err()
}

// stillFor is how long the file is known to have stood still. On a shared file
// system its times are from another machine's clock, and prove nothing.
func (f file) stillFor(shared bool) time.Duration {
	if shared {
		return time.Since(f.seen)
	}
	return max(time.Since(f.seen), f.stamp.age())
}
