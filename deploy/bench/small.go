package main

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"
)

// defaultConfinement holds a program to 192 MB and a quarter of a core.
const defaultConfinement = "systemd-run --user --scope --quiet -p MemoryMax=192M -p MemorySwapMax=0 -p CPUQuota=25%"

// watchdogTime is the unit's WatchdogSec.
const watchdogTime = 90 * time.Second

// benchSmallServer installs the real charts with a daemon that is short of memory and CPU.
func benchSmallServer(b *bench) {
	charts, s := b.realCharts(), b.ownCluster()
	for _, c := range charts {
		s.writeRealChart(c, "")
	}
	socket := s.path("notify")
	longestSilence := listenAsWatchdog(socket)
	confine := strings.Fields(b.confinement)
	cmd := s.command(confine[0], append(confine[1:], s.keelson, "run")...)
	cmd.Env = append(cmd.Env, sessionEnvironment()...)
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+socket, fmt.Sprint("WATCHDOG_USEC=", watchdogTime.Microseconds()))
	var log strings.Builder
	cmd.Stderr = &log
	daemon := s.launch(cmd)
	took := timed(func() { s.awaitApplied("releases", len(charts)) })
	daemon.stop()
	silence := longestSilence()
	// The daemon says so when the kernel has ended one of its renderers.
	kills := strings.Count(log.String(), syscall.SIGKILL.String())
	row(fmt.Sprintf("%d real charts with 192 MB and a quarter of a core", len(charts)), "installs, with no kill and no watchdog restart",
		kills == 0 && cmd.ProcessState.Success() && silence < watchdogTime,
		"%s; %d kills; peak %.0f MB; the watchdog waited %.0f s at most",
		once(took).seconds(), kills, float64(daemon.peak.Load())/megabyte, silence.Seconds())
}

// listenAsWatchdog returns a function that stops listening, and gives the longest wait for a sign of life.
func listenAsWatchdog(socket string) func() time.Duration {
	conn := must(net.ListenPacket("unixgram", socket))
	result := make(chan time.Duration)
	go func() {
		var longest time.Duration
		message := make([]byte, 1024)
		for last := time.Now(); ; {
			n, _, err := conn.ReadFrom(message)
			longest = max(longest, time.Since(last))
			if err != nil {
				result <- longest
				return
			}
			if strings.Contains(string(message[:n]), "WATCHDOG=1") {
				last = time.Now()
			}
		}
	}()
	return func() time.Duration {
		check(conn.Close())
		return <-result
	}
}
