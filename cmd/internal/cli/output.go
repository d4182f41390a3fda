package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"keelson.io/keelson/cmd/internal/screen"
)

// printf writes to standard output. A reader that has gone is no error.
func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.out, format, args...) }

// say writes a message to standard output.
func (a *app) say(message string) { sayTo(a.out, "", message) }

// remark tells a person something beside the output.
func (a *app) remark(message string) { sayTo(a.errOut, "", message) }

// sayTo makes users' text printable, and on a terminal wraps it at words. A reader that has gone is no error.
func sayTo(w io.Writer, lead, message string) {
	out := screenFor(w)
	out.Say(lead, message)
	_, _ = io.WriteString(w, out.String())
}

// printReport prints a report as JSON, or else what draw makes of it.
func (a *app) printReport(format reportFormat, report any, draw func(*screen.Screen)) error {
	if format == reportJSON {
		return a.printJSON(report)
	}
	out := screenFor(a.out)
	draw(out)
	a.printf("%s", out)
	return nil
}

func (a *app) printJSON(value any) error {
	text, err := inertJSON(json.MarshalIndent(value, "", "  "))
	if err == nil {
		a.printf("%s\n", text)
	}
	return err
}

// inertJSON escapes the characters that can act on a terminal and that
// encoding/json leaves as they are.
func inertJSON(data []byte, err error) (string, error) {
	var text strings.Builder
	for _, r := range string(data) {
		if r > '~' && screen.Printable(string(r)) != string(r) {
			fmt.Fprintf(&text, `\u%04x`, r)
		} else {
			text.WriteRune(r)
		}
	}
	return text.String(), err
}

// terminalOf gives the descriptor of a terminal that takes control codes.
func terminalOf(w io.Writer) (fd int, ok bool) {
	file, ok := w.(*os.File)
	if !ok {
		return 0, false
	}
	fd = int(file.Fd())
	return fd, term.IsTerminal(fd) && os.Getenv("TERM") != "dumb"
}

func (a *app) outIsTerminal() bool {
	_, ok := terminalOf(a.out)
	return ok
}

func screenFor(w io.Writer) *screen.Screen {
	out := &screen.Screen{Now: time.Now()}
	if fd, ok := terminalOf(w); ok {
		columns, _, _ := term.GetSize(fd) // With no width, nothing wraps.
		// The last column stays free, as a watch that erases the rest of a full line would erase it too.
		out.Width, out.Colour = max(columns-1, 0), os.Getenv("NO_COLOR") == ""
	}
	return out
}

// reportFormat is the -o of a command.
type reportFormat string

const reportText, reportJSON reportFormat = "text", "json"

func (f *reportFormat) flag(flags *pflag.FlagSet) {
	*f = reportText
	flags.VarP(f, "output", "o", "text or json")
}

func (f *reportFormat) String() string { return string(*f) }
func (f *reportFormat) Type() string   { return "format" }

func (f *reportFormat) Set(value string) error {
	*f = reportFormat(value)
	if *f != reportText && *f != reportJSON {
		return fmt.Errorf("it must be %s or %s", reportText, reportJSON)
	}
	return nil
}
