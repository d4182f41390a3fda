// Package logging sends every log of the process, the libraries' too, through
// zerolog to a writer that never blocks.
package logging

import (
	"io"
	stdlog "log"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/rs/zerolog"
	"golang.org/x/term"
	"k8s.io/klog/v2"
)

// Logs is the process's logger.
type Logs struct {
	zerolog.Logger
	out *dropWriter
	// captured is nil until CaptureStderr.
	captured *capture
}

// Start sets up logging to stderr: readable on a terminal, with priorities for
// the journal, and JSON otherwise.
func Start(debug bool) *Logs {
	logs := &Logs{out: newDropWriter(os.Stderr)}
	var out io.Writer = logs.out
	if toJournal() {
		out = journalWriter{out}
	} else if term.IsTerminal(int(os.Stderr.Fd())) {
		out = console(out)
	}
	logs.Logger = zerolog.New(redacting(out)).With().Timestamp().Logger()
	logs.out.onDropped = func(lines int64) {
		logs.Warn().Int64("lines", lines).Msg("log lines were dropped, as nothing was reading them")
	}
	SetDebug(debug)

	// What the libraries say of retries and reconnects is reported in our own words.
	klog.SetLogger(funcr.New(func(prefix, args string) {
		logs.Debug().Str("from", "client-go").Msg(strings.TrimSpace(prefix + " " + args))
	}, funcr.Options{}))
	library := libraryWriter{logs.Logger}
	slog.SetDefault(slog.New(slog.NewTextHandler(library, nil)))
	stdlog.SetFlags(0)
	stdlog.SetOutput(library)
	return logs
}

// console formats lines for a person at a terminal.
func console(out io.Writer) zerolog.ConsoleWriter {
	return zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != "", FormatPrepare: flattenMessage}
}

// SetDebug turns debug lines on or off.
func SetDebug(debug bool) {
	zerolog.SetGlobalLevel(zerolog.InfoLevel)
	if debug {
		zerolog.SetGlobalLevel(zerolog.DebugLevel)
	}
}

// Dropped counts the lines that were lost to a blocked stderr.
func (l *Logs) Dropped() int64 { return l.out.total.Load() }

// Flush waits a moment for the lines that are still queued.
func (l *Logs) Flush() {
	if l.captured != nil {
		l.captured.flush(time.Second)
	}
	l.out.flush(time.Second)
}

type libraryWriter struct{ log zerolog.Logger }

func (w libraryWriter) Write(line []byte) (int, error) {
	w.log.Debug().Str("from", "library").Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
