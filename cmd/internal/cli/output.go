package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"keelson.io/keelson/cmd/internal/screen"
)

// printf writes to standard output. A reader that has gone is no error.
func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.out, format, args...) }

// printReport prints a report as JSON, or else what draw makes of it.
func (a *app) printReport(format reportFormat, report any, draw func(*screen.Screen)) error {
	if format == reportJSON {
		return a.printJSON(report)
	}
	out := a.newScreen()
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

func (a *app) outIsTerminal() bool {
	file, ok := a.out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func (a *app) newScreen() *screen.Screen {
	out := &screen.Screen{Now: time.Now()}
	if file, ok := a.out.(*os.File); ok && a.outIsTerminal() {
		out.Colour = os.Getenv("NO_COLOR") == ""
		out.Width, _, _ = term.GetSize(int(file.Fd())) // With no width, nothing wraps.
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
