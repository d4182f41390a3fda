package dir

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"keelson.io/keelson/source/internal/wakeup"
)

// drainTimeout is how long drain waits for its marker before it asks for a full scan.
const drainTimeout = time.Second

// notifier watches single folders, and records their events in an eventLog.
type notifier interface {
	add(folder string) error
	remove(folder string)
	// drain returns once all that has already happened is recorded, if canDrain.
	drain()
	canDrain() bool
	close() error
}

// folderID tells a folder from another that has taken its path.
type folderID struct{ device, inode uint64 }

func identify(folder string) (folderID, error) {
	found, err := lstat(folder)
	return folderID{found.device, found.inode}, err
}

// watcher is the notifier that fsnotify drives. Its methods run under the tracker's lock.
type watcher struct {
	events   *eventLog
	fsnotify *fsnotify.Watcher
	// marker is a private file whose event shows that all earlier ones have arrived. It may be nil.
	marker     *os.File
	markerSeen chan struct{}
	stop       chan struct{}
	goroutines sync.WaitGroup

	// ids and watchedAs lead from a folder's path to the one name that fsnotify has for it.
	ids       map[string]folderID
	watchedAs map[folderID]string

	// mu is never held across a call to fsnotify, which sends errors under its own lock.
	mu sync.Mutex
	// paths maps that name to all the folder's paths: a bind mount gives it several.
	paths map[string][]string
}

func newNotifier(events *eventLog) (notifier, error) {
	library, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &watcher{
		events: events, fsnotify: library,
		markerSeen: make(chan struct{}, 1), stop: make(chan struct{}),
		ids: map[string]folderID{}, watchedAs: map[folderID]string{}, paths: map[string][]string{},
	}
	if marker, err := openMarker(); err == nil {
		if library.Add(marker.Name()) == nil {
			w.marker = marker
		} else {
			_ = marker.Close() // Nothing was written to it.
		}
	}
	w.goroutines.Go(w.forward)
	w.goroutines.Go(w.pollDroppedWatches)
	return w, nil
}

func (w *watcher) close() error {
	close(w.stop)
	err := w.fsnotify.Close()
	w.goroutines.Wait()
	if w.marker != nil {
		err = errors.Join(err, w.marker.Close())
	}
	return err
}

func (w *watcher) add(folder string) error {
	id, err := identify(folder)
	if err != nil {
		return err
	}
	if old, known := w.ids[folder]; known && old != id {
		w.remove(folder)
	}
	// After a rename further up, fsnotify would keep reporting the folder under its old name.
	if name, watched := w.watchedAs[id]; watched && name != folder {
		if now, err := identify(name); err != nil || now != id {
			w.unwatch(id)
		}
	}
	name, watched := w.watchedAs[id]
	if !watched {
		name = folder
	}
	w.ids[folder], w.watchedAs[id] = id, name
	w.mu.Lock()
	if !slices.Contains(w.paths[name], folder) {
		w.paths[name] = append(w.paths[name], folder)
	}
	w.mu.Unlock()
	// A known folder is added again, as fsnotify drops the watch of one that has moved.
	if err := w.fsnotify.Add(name); err != nil {
		w.unwatch(id)
		return err
	}
	return nil
}

func (w *watcher) remove(folder string) {
	if id, known := w.ids[folder]; known {
		w.unwatch(id)
	}
}

// unwatch ends the watch on a folder under all its paths.
func (w *watcher) unwatch(id folderID) {
	name := w.watchedAs[id]
	w.mu.Lock()
	paths := w.paths[name]
	delete(w.paths, name)
	w.mu.Unlock()
	delete(w.watchedAs, id)
	for _, path := range paths {
		delete(w.ids, path)
	}
	_ = w.fsnotify.Remove(name) // It fails if the folder took the watch with it.
	if len(paths) > 1 {
		w.events.requestScan() // The scan watches the paths that remain.
	}
}

func (w *watcher) canDrain() bool { return w.marker != nil }

// drain touches the marker and waits for that event, since fsnotify can't be asked what is still queued.
func (w *watcher) drain() {
	if w.marker == nil {
		return
	}
	select {
	case <-w.markerSeen: // left by an overflow
	default:
	}
	if w.marker.Chmod(0o600) != nil {
		w.events.requestScan()
		return
	}
	select {
	case <-w.markerSeen:
	case <-time.After(drainTimeout):
		w.events.requestScan()
	}
}

func (w *watcher) forward() {
	for {
		select {
		case event, open := <-w.fsnotify.Events:
			if !open {
				return
			}
			w.dispatch(event)
		case _, open := <-w.fsnotify.Errors:
			if !open {
				return
			}
			// Events were lost, perhaps the marker's too.
			w.events.requestScan()
			wakeup.Send(w.markerSeen)
		}
	}
}

func (w *watcher) dispatch(event fsnotify.Event) {
	if w.marker != nil && event.Name == w.marker.Name() {
		wakeup.Send(w.markerSeen)
		return
	}
	what := touched
	switch {
	case event.Has(fsnotify.Remove), event.Has(fsnotify.Rename):
		what = removed
	case event.Has(fsnotify.Write):
		what = written
	}
	name := filepath.Clean(event.Name)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, folder := range w.paths[filepath.Dir(name)] {
		w.events.record(filepath.Join(folder, filepath.Base(name)), what)
	}
	if _, isWatchedFolder := w.paths[name]; isWatchedFolder {
		w.events.requestScan()
	}
}

// pollDroppedWatches notices an unmount, at which fsnotify drops the watch and sends no event.
func (w *watcher) pollDroppedWatches() {
	ticker := time.NewTicker(poll)
	defer ticker.Stop()
	for {
		select {
		case <-w.stop:
			return
		case <-ticker.C:
		}
		w.mu.Lock()
		dropped := maps.Clone(w.paths)
		w.mu.Unlock()
		for _, name := range w.fsnotify.WatchList() {
			delete(dropped, name)
		}
		if len(dropped) > 0 {
			w.events.requestScan()
		}
	}
}
