//go:build !linux

package dir

import (
	"errors"
	"os"
)

// closeWatcher does nothing here, as only Linux reports that a writer has closed a file.
type closeWatcher struct{}

func newCloseWatcher(*eventLog, leaseProbe) *closeWatcher { return &closeWatcher{} }

func (*closeWatcher) add(string) error { return nil }
func (*closeWatcher) remove(string)    {}
func (*closeWatcher) drain()           {}
func (*closeWatcher) close() error     { return nil }

// openMarker fails, as only inotify keeps the events of all its watches in order.
func openMarker() (*os.File, error) { return nil, errors.ErrUnsupported }

// sharedFileSystem is true everywhere, since events arrive too late to prove
// that a file has not changed.
func sharedFileSystem(string) bool { return true }

func hasWriter(int) (writer, known bool) { return false, false }

func explainWatchError(err error) (cause, hint string) {
	return err.Error(), "raise the limit on open files"
}
