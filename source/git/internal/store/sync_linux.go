package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFiles flushes the file system that holds folder, and no other, so that
// a slow disk or a hung mount elsewhere can't hold up a fetch.
func syncFiles(folder *os.File) error { return unix.Syncfs(int(folder.Fd())) }
