package dir

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openMarker returns a file that lives only in memory, under a name that can be watched.
func openMarker() (*os.File, error) {
	fd, err := unix.MemfdCreate("keelson-watch", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), fmt.Sprint("/proc/self/fd/", fd)), nil
}

func explainWatchError(err error) (cause, hint string) {
	switch {
	case errors.Is(err, unix.ENOSPC):
		return "the limit on inotify watches is reached", "raise fs.inotify.max_user_watches with sysctl"
	case errors.Is(err, unix.EMFILE):
		return "the limit on inotify instances is reached",
			"raise fs.inotify.max_user_instances with sysctl, and restart Keelson"
	}
	return err.Error(), ""
}
