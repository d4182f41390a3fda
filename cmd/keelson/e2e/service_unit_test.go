package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"keelson.io/keelson/cmd/internal/harness"
)

func TestTheUnitsReloadCommandsSeeTheCredentialsAndReachTheDaemon(t *testing.T) {
	s := harness.New(t)
	systemd := newServiceManager(t, s)
	s.Write("a.yaml", cm("a", "1"))
	s.Write(s.Dir+"/credentials/keelson.service/age-key", "# No key yet.")
	daemon := s.Run()
	systemd.waitMessage("READY=1", "STATUS=1 file, 0 charts: 1 applied")

	// The shell splits these lines as systemd does.
	asInstalled := strings.NewReplacer("/usr/bin/keelson", harness.Binary(t), " --quiet", "", "/run/", s.Dir+"/",
		"%n", "keelson.service", "${MAINPID}", strconv.Itoa(daemon.PID()))
	var printed strings.Builder
	unit := s.Read(harness.Root("deploy/systemd/keelson.service"))
	for _, line := range regexp.MustCompile(`(?m)^ExecReload=\+?(.*)$`).FindAllStringSubmatch(unit, -1) {
		printed.WriteString(s.Exec("/bin/sh", "-c", "PATH=/nowhere; "+asInstalled.Replace(line[1])).WantExit(0).Stdout)
	}
	if !strings.Contains(printed.String(), "credential age-key") {
		t.Errorf("the check of the settings saw no credential:\n%s", printed.String())
	}
	systemd.waitMessage("RELOADING=1", "READY=1")
}
