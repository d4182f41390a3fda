package doctor

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

func isAboutInotify(warning string) bool { return strings.Contains(warning, "inotify") }

func (e *checker) checkInotify(context.Context) ([]Finding, error) {
	var found []Finding
	for _, s := range e.report.Sources {
		for _, warning := range s.Warnings {
			if isAboutInotify(warning) {
				found = append(found, advised(Warning, s.Title(), warning, "raise the fs.inotify limits with sysctl"))
			}
		}
	}
	if len(e.Directories) == 0 {
		return found, nil
	}
	folders := 0
	for _, d := range e.Directories {
		folders += countFolders(d.Path)
	}
	instances, watches := inotifyInUse()
	for _, limit := range []struct {
		name       string
		used, need int
	}{{"watches", watches, folders}, {"instances", instances, len(e.Directories)}} {
		// A user namespace has a limit of its own, under the host's.
		setting, allowed := "", 0
		for _, name := range []string{"fs.inotify.max_user_" + limit.name, "user.max_inotify_" + limit.name} {
			if n, ok := sysctl(name); ok && (setting == "" || n < allowed) {
				setting, allowed = name, n
			}
		}
		if setting != "" && limit.used+limit.need > allowed {
			found = append(found, Finding{
				Severity: Warning,
				Subject:  "this host",
				Message: fmt.Sprintf("this user may have %d inotify %s and has %d; "+
					"Keelson needs %d, and without them it polls, and sees changes late",
					allowed, limit.name, limit.used, limit.need),
				Fix: fmt.Sprintf("run sysctl -w %s=%d, and put the same in /etc/sysctl.d/keelson.conf", setting,
					max(2*(limit.used+limit.need), 8192)),
			})
		}
	}
	return found, nil
}

// sysctl finds nothing on a system that has no inotify.
func sysctl(name string) (int, bool) {
	data, err := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	if err != nil {
		return 0, false
	}
	n, err := strconv.Atoi(string(bytes.TrimSpace(data)))
	return n, err == nil
}

func countFolders(root string) (n int) {
	// What can't be read is the sources check's to report.
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		n++
		return nil
	})
	return n
}

// inotifyInUse counts what this user's processes hold, as far as it can see them.
func inotifyInUse() (instances, watches int) {
	processes, _ := filepath.Glob("/proc/[0-9]*") // The pattern is sound.
	for _, process := range processes {
		info, err := os.Stat(process)
		if err != nil {
			continue
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Geteuid() {
			continue
		}
		files, _ := os.ReadDir(process + "/fd") // It may have ended, or be closed to us.
		for _, file := range files {
			if target, err := os.Readlink(process + "/fd/" + file.Name()); err == nil && target == "anon_inode:inotify" {
				details, _ := os.ReadFile(process + "/fdinfo/" + file.Name()) // As above.
				instances, watches = instances+1, watches+bytes.Count(details, []byte("inotify wd:"))
			}
		}
	}
	return instances, watches
}
