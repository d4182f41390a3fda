package dir

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// copyInHalves holds a file open as scp does, with a half that parses by itself.
func copyInHalves(s *fixture, expect func(string)) {
	s.write("m/a.yaml", "old")
	expect("a.yaml=old")
	file, err := os.Create(s.path("m/a.yaml"))
	s.must(err)
	expect("a.yaml=Writing")
	_, err = file.WriteString(configMap("a"))
	s.must(err)
	s.expect("a.yaml=Writing")
	s.move("m/a.yaml", "m/b.yaml")
	expect("b.yaml=Writing")
	_, err = file.WriteString("---\n" + configMap("b"))
	s.must(err)
	s.must(file.Close())
	expect("b.yaml=ab")
}

func TestAFileOpenForWritingIsNotRead(t *testing.T) {
	t.Run("with no watch", func(t *testing.T) {
		s := newFixture(t)
		copyInHalves(s, s.expect)
	})
	t.Run("with a watch", func(t *testing.T) {
		s := newFixture(t)
		s.run(s.source.Watch)
		copyInHalves(s, s.await)
	})
	t.Run("with a watch and leases alone, as for root", func(t *testing.T) {
		s := newFixture(t)
		s.source.tracker.newNotifier = withoutCloseEvents
		s.run(s.source.Watch)
		copyInHalves(s, s.await)
		if s.source.tracker.events.closes.file != nil {
			t.Error("a second inotify instance was opened")
		}
	})
	t.Run("with a watch but no lease, as for another user's file", func(t *testing.T) {
		s := newFixture(t)
		s.source.tracker.hasWriter = func(int) (bool, bool) { return false, false }
		s.must(os.Mkdir(s.path("m"), 0o755))
		s.run(s.source.Watch)
		copyInHalves(s, s.await)
	})
}

func TestASaveLooksAtNoOtherFile(t *testing.T) {
	s := newFixture(t)
	for i := range 50 {
		s.write(fmt.Sprintf("m/x/%d.yaml", i), "a")
	}
	s.run(s.source.Watch)
	s.listing()
	before := s.source.tracker.listing
	s.write("m/x/.0.yaml.tmp", "b")
	s.move("m/x/.0.yaml.tmp", "m/x/0.yaml")
	if got := s.listing(); !strings.HasPrefix(got, "x/0.yaml=b ") || s.source.tracker.listing != before {
		t.Errorf("the save was missed, or caused a full scan: %s", got)
	}
}

func TestLostEventsCauseAFullScan(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	s := newFixture(t)
	s.must(err)
	queue, err := strconv.Atoi(strings.TrimSpace(string(text)))
	s.must(err)
	s.write("m/a.yaml", "a")
	s.write("m/0", "x")
	s.write("m/1", "x")
	s.run(s.source.Watch)
	s.expect("a.yaml=a")
	func() {
		reader, ok := s.source.tracker.events.notifier.(*watcher)
		if !ok {
			t.Fatal("not watching with fsnotify")
		}
		reader.mu.Lock()
		defer reader.mu.Unlock()
		// fsnotify takes up to 4,096 events out of the queue before it blocks.
		for i := range queue + 4096 + 2 {
			s.must(os.Chmod(s.path(fmt.Sprint("m/", i%2)), 0o644))
		}
		s.write("m/a.yaml", "b")
	}()
	s.await("a.yaml=b")
}

// At an unmount, fsnotify forgets the watch and says nothing.
func TestAWatchThatIsDroppedInSilenceIsRenewed(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.source.tracker.newNotifier = withoutCloseEvents
	s.write("m/x/a.yaml", "a")
	s.run(s.source.Watch)
	s.expect("x/a.yaml=a")
	w, ok := s.source.tracker.events.notifier.(*watcher)
	if !ok {
		t.Fatal("not watching with fsnotify")
	}
	s.must(w.fsnotify.Remove(s.path("m/x")))
	s.write("m/x/a.yaml", "b")
	s.await("x/a.yaml=b")
	s.write("m/x/a.yaml", "c")
	s.expect("x/a.yaml=c")
}

// withoutCloseEvents watches as for root, where fsnotify is the only source of events.
func withoutCloseEvents(events *eventLog) (notifier, error) {
	events.closes.canLease = true
	return newNotifier(events)
}

func TestFsnotifyAloneSeesHowFilesArrive(t *testing.T) {
	for name, steps := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.source.tracker.newNotifier = withoutCloseEvents
			s.run(s.source.Watch)
			for _, step := range steps {
				step.do(s)
				s.expect(step.want)
			}
		})
	}
}

// exhausted refuses every watch, as the kernel does at its limit.
type exhausted struct{ notifier }

func (exhausted) add(string) error { return unix.ENOSPC }

func TestAtTheKernelsLimitsTheDirectoryIsPolled(t *testing.T) {
	for want, open := range map[string]func(*eventLog) (notifier, error){
		"max_user_instances": func(*eventLog) (notifier, error) { return nil, unix.EMFILE },
		"max_user_watches": func(f *eventLog) (notifier, error) {
			n, err := newNotifier(f)
			return exhausted{n}, err
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.source.tracker.newNotifier = open
			s.write("m/a.yaml", "a")
			s.run(s.source.Watch)
			taken, err := s.source.Snapshot(t.Context())
			s.must(err)
			if len(taken.Faults) != 1 || !strings.Contains(taken.Faults[0].Hint, want) {
				t.Errorf("got %v", taken.Faults)
			}
			s.write("m/a.yaml", "b")
			s.await("a.yaml=b")
		})
	}
}

// A path past the kernel's limit is listed but can't be examined, even by root.
func TestAFileThatKeepsOthersOutCountsThoughItCannotBeExamined(t *testing.T) {
	for marker, want := range map[string]string{"a.yaml.skip": "Skipped", "keelson.yaml": "error", ".keelsonignore": "error"} {
		t.Run(marker, func(t *testing.T) {
			s := newFixture(t)
			for room := unix.PathMax - len(s.path("m/a.yaml")) - 1; room > 1; room -= 200 {
				s.base += "/" + strings.Repeat("d", min(room, 200)-1)
			}
			s.source = New(Options{Path: s.path("m")})
			s.write("m/a.yaml", "a")
			s.expect("a.yaml=a")

			folder, err := os.OpenRoot(s.path("m"))
			s.must(err)
			s.must(errors.Join(folder.WriteFile(marker, nil, 0o644), folder.Close()))
			taken, err := s.source.Snapshot(t.Context())
			got := "error"
			if err == nil {
				got = string(taken.Files[0].State)
			} else if !strings.Contains(err.Error(), marker) {
				t.Errorf("the error doesn't name the file: %v", err)
			}
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
