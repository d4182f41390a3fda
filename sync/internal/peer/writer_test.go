package peer

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func TestAlive(t *testing.T) {
	const running, hidden = 7, 8
	table := processTable{host: "node", scope: "boot1-100", lookup: func(pid int) (string, bool) {
		if pid == running {
			return "500", true
		}
		return "", pid != hidden
	}}
	for _, c := range []struct {
		name         string
		writer       Writer
		alive, known bool
	}{
		{"running here", "node/7/500/boot1-100/run", true, true},
		{"ended here", "node/9/500/boot1-100/run", false, true},
		{"its PID was used again", "node/7/400/boot1-100/sync", false, true},
		{"hidden by the mount options of /proc", "node/8/500/boot1-100/run", false, false},
		{"in a pod on the host's network", "node/9/500/boot1-200/run", false, false},
		{"on a clone of this host", "node/9/500/boot2-100/run", false, false},
		{"on a clone, with the PID and start of a process here", "node/7/500/boot2-100/run", false, false},
		{"on another host", "other/9/500/boot1-100/run", false, false},
		{"an earlier release, running here", "node/7/500/run", true, true},
		{"an earlier release, not found here", "node/9/500/run", false, false},
		{"on a system without /proc", "node/7/r1f/run", false, false},
		{"a PID that would name a process group", "node/-1/500/boot1-100/run", false, false},
		{"a PID that is no number", "node/self/500/boot1-100/run", false, false},
		{"no writer", "", false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if alive, known := c.writer.aliveIn(table); alive != c.alive || known != c.known {
				t.Errorf("alive %t and known %t, want %t and %t", alive, known, c.alive, c.known)
			}
		})
	}
}

func TestSelf(t *testing.T) {
	self := Self(true)
	if !self.IsDaemon() || Self(false).IsDaemon() || !strings.HasPrefix(string(self), Host()+"/") {
		t.Errorf("the names are %s and %s", self, Self(false))
	}
	hasProc := runtime.GOOS == "linux"
	if alive, known := self.Alive(); alive != hasProc || known != hasProc {
		t.Errorf("%s: alive %t, known %t", self, alive, known)
	}
	// The first release compares the third of exactly four parts with a start time, unless it begins with "r".
	if parts := strings.Split(string(self), "/"); len(parts) == 4 && !strings.HasPrefix(parts[2], "r") {
		t.Errorf("the first release would look %s up in the wrong PID namespace", self)
	}
}

func TestAProcessThatEndedHasNoStartTime(t *testing.T) {
	child := exec.Command("true")
	if err := child.Run(); err != nil {
		t.Fatal(err)
	}
	if start, visible := startTime(child.Process.Pid); start != "" || !visible {
		t.Errorf("start %q, visible %t", start, visible)
	}
}
