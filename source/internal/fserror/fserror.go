// Package fserror reads the errors of file systems.
package fserror

import (
	"errors"
	"io/fs"
	"syscall"
)

// WithoutPath drops the path from an error. That may be a link's target, which the
// user doesn't know, or a temporary name, which makes a lasting fault look new.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// IsAbsent reports whether a path doesn't exist, as also where a file has taken the place of its folder.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
