package dir

import (
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// hasWriter asks for a read lease, which the kernel refuses while any process
// has the file open for writing. It takes the file's owner or CAP_LEASE.
// A parse would not tell, since half a file is often valid YAML.
func hasWriter(fd int) (writer, known bool) {
	// NFS and SMB refuse a lease in the same words for reasons of their own.
	var system unix.Statfs_t
	if unix.Fstatfs(fd, &system) != nil || isShared(&system) {
		return false, false
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return true, errors.Is(err, unix.EAGAIN)
	}
	// A writer that came now would wait for this.
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return false, err == nil
}

// canLeaseAnyFile reports whether this process gets a lease whoever owns the file.
func canLeaseAnyFile(probe leaseProbe) bool {
	var capabilities [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	if err != nil || capabilities[0].Effective&(1<<unix.CAP_LEASE) == 0 {
		return false
	}
	// The capability counts only in the host's user namespace, which maps every ID.
	if mapped, err := os.ReadFile("/proc/self/uid_map"); err != nil || !bytes.Contains(mapped, []byte(" 4294967295")) {
		return false
	}
	// A sysctl or a sandbox can turn leases off, so one is tried.
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return false
	}
	defer func() { _ = program.Close() }()
	_, known := probe(int(program.Fd()))
	return known
}

// sharedFileSystem reports whether files can change without this kernel's knowing.
func sharedFileSystem(path string) bool {
	var system unix.Statfs_t
	return unix.Statfs(path, &system) == nil && isShared(&system)
}

func isShared(system *unix.Statfs_t) bool {
	switch uint32(system.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC:
		return true
	}
	return false
}
