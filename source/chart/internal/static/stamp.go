package static

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"syscall"
	"time"
)

// settleTime covers the coarse clock of file times: a file changed this lately
// could change again and keep its stamp.
const settleTime = 50 * time.Millisecond

// Stamp returns a text that changes whenever the file's content does, or ""
// when its metadata can't promise that.
func Stamp(info fs.FileInfo) string {
	switch sys := info.Sys().(type) {
	case string:
		return sys
	case *syscall.Stat_t:
		// rsync, tar and Nix all preserve or fix mtime; nothing can set ctime.
		if changed := changeTime(sys); time.Since(changed).Abs() > settleTime {
			return fmt.Sprint(sys.Dev, sys.Ino, info.Size(), info.ModTime().UnixNano(), changed.UnixNano())
		}
	}
	return ""
}

func stampOf(members []member) string {
	var all []byte
	for _, m := range members {
		stamp := Stamp(m.info)
		if stamp == "" {
			return ""
		}
		all = fmt.Appendf(all, "%q %q\n", m.name, stamp)
	}
	sum := sha256.Sum256(all)
	return string(sum[:])
}
