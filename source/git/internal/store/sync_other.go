//go:build !linux

package store

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// syncFiles flushes each file of folder, as only Linux can flush one file system.
func syncFiles(folder *os.File) error {
	names, err := folder.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		file, err := os.Open(filepath.Join(folder.Name(), name))
		if err != nil {
			return err
		}
		// On macOS, File.Sync also empties the drive's cache, which is slow and is needed only once.
		if err := errors.Join(unix.Fsync(int(file.Fd())), file.Close()); err != nil {
			return err
		}
	}
	return folder.Sync()
}
