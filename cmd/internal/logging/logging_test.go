package logging

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startPiped starts the log on a pipe, which it may take for the journal.
func startPiped(t *testing.T, journal bool) (*Logs, *bufio.Scanner) {
	t.Helper()
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := out.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	stderr := os.Stderr
	t.Cleanup(func() { os.Stderr, _ = stderr, out.Close() })
	os.Stderr = in
	t.Setenv("JOURNAL_STREAM", "0:0")
	if journal {
		var stat syscall.Stat_t
		if err := syscall.Fstat(syscall.Stderr, &stat); err != nil {
			t.Fatal(err)
		}
		t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))
	}
	logs := Start(true)
	if err := logs.CaptureStderr(); err != nil {
		t.Fatal(err)
	}
	return logs, bufio.NewScanner(out)
}

func TestTheJournalGetsPriorities(t *testing.T) {
	logs, lines := startPiped(t, true)
	logs.Debug().Msg("detail")
	logs.Info().Str("file", "a.yaml").Msg("applied")
	logs.Error().Msg("a.yaml\n<0>forged\x1b[2J")
	fmt.Fprintln(os.Stderr, "# Warning: 'bases' is deprecated")
	for _, want := range []string{"<7>detail", "<6>applied file=a.yaml", "<3>a.yaml <0>forged [2J",
		"<4>Warning: 'bases' is deprecated from=library"} {
		lines.Scan()
		if lines.Text() != want {
			t.Errorf("got %q, want %q", lines.Text(), want)
		}
	}
}

func TestABlockedReaderBlocksNoWriter(t *testing.T) {
	logs, lines := startPiped(t, false)
	// More than the pipes and the queue hold, with nothing reading.
	for range 2 * queuedLines {
		logs.Info().Msg("a line of the daemon's")
		fmt.Fprintln(os.Stderr, "a line of a library's")
	}
	if logs.Dropped() == 0 {
		t.Fatal("nothing was dropped")
	}
	for lines.Scan() {
		if strings.Contains(lines.Text(), "log lines were dropped") {
			return
		}
	}
	t.Errorf("the loss was never told: %v", lines.Err())
}

func TestCredentialsInURLsAreHidden(t *testing.T) {
	for name, journal := range map[string]bool{"as JSON": false, "in the journal": true} {
		t.Run(name, func(t *testing.T) {
			logs, lines := startPiped(t, journal)
			const url = "https://me:hunter2@host/repo"
			logs.Warn().Str("a", "https://host").Str("b", "me@host").Str("url", url).Msg("fetch " + url)
			fmt.Fprintln(os.Stderr, "a plugin can't reach", url)
			for _, kept := range []string{"me@host", "a plugin"} {
				lines.Scan()
				line := lines.Text()
				if strings.Contains(line, "hunter2") || !strings.Contains(line, "//***@host/repo") || !strings.Contains(line, kept) {
					t.Errorf("got %q", line)
				}
			}
		})
	}
}
