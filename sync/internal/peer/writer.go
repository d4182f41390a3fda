// Package peer names Keelson's processes, and elects the one that writes.
package peer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Writer names a process as "host/pid/start/scope/role". start is the process's start time, which tells
// it from a later process with the same PID. scope names the boot and the PID namespace in which both hold.
//
// Earlier releases wrote no scope. They read a name with one as that of a process that they can't look up.
type Writer string

const (
	daemonRole = "run"
	onceRole   = "sync"
)

// Self names this process.
func Self(daemon bool) Writer {
	role := onceRole
	if daemon {
		role = daemonRole
	}
	table := localProcesses()
	start, _ := table.lookup(os.Getpid())
	if start == "" || table.scope == "" {
		// Nobody can look this process up, so the name only has to be unique.
		return Writer(fmt.Sprintf("%s/%d/r%x/%s", table.host, os.Getpid(), rand.Uint32(), role))
	}
	return Writer(fmt.Sprintf("%s/%d/%s/%s/%s", table.host, os.Getpid(), start, table.scope, role))
}

// Host is this machine's name.
func Host() string {
	name, err := os.Hostname()
	if err != nil {
		return "unknown"
	}
	return name
}

// IsDaemon tells keelson run from keelson sync.
func (w Writer) IsDaemon() bool { return strings.HasSuffix(string(w), "/"+daemonRole) }

// Alive says whether the writer is running. known is false if this process can't tell.
func (w Writer) Alive() (alive, known bool) { return w.aliveIn(localProcesses()) }

func (w Writer) aliveIn(table processTable) (alive, known bool) {
	parts := strings.Split(string(w), "/")
	hasScope := len(parts) == 5
	if len(parts) != 4 && !hasScope {
		return false, false
	}
	if parts[0] != table.host || hasScope && parts[3] != table.scope {
		return false, false
	}
	pid, err := strconv.Atoi(parts[1])
	if err != nil || pid <= 0 {
		return false, false
	}
	start, visible := table.lookup(pid)
	if start != "" && start == parts[2] {
		return true, true
	}
	// Without a scope, the writer may be in a pod or on a clone that shares this host's name.
	return false, hasScope && visible
}

// processTable is the processes that this one can look up.
type processTable struct {
	host, scope string
	// lookup returns a process's start time, or "" if it has ended. visible is false if that can't be read.
	lookup func(pid int) (start string, visible bool)
}

func localProcesses() processTable {
	return processTable{host: Host(), scope: localScope(), lookup: startTime}
}

// localScope is the start of the boot ID and the PID namespace's inode, or "" where /proc doesn't give them.
var localScope = sync.OnceValue(func() string {
	bootID, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	// A /proc that was mounted in another namespace lists that one's PIDs.
	pid, pidErr := os.Readlink("/proc/self")
	if errors.Join(bootErr, namespaceErr, pidErr) != nil || pid != strconv.Itoa(os.Getpid()) {
		return ""
	}
	return fmt.Sprintf("%.8s-%s", bootID, strings.Trim(namespace, "pid:[]"))
})

func startTime(pid int) (start string, visible bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		// /proc may hide other users' processes, but a signal finds them.
		return "", errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
	}
	afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
	fields := strings.Fields(afterName)
	const stateField, startField = 0, 19
	switch {
	case len(fields) <= startField:
		return "", false
	case fields[stateField] == "Z":
		return "", true
	}
	return fields[startField], true
}
