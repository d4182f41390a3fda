package cli

import (
	"fmt"

	"github.com/spf13/pflag"

	"keelson.io/keelson/cmd/internal/screen"
)

// diffOutput is how diff and fleet diff print.
type diffOutput struct {
	format  diffFormat
	summary bool
}

func (o *diffOutput) flags(flags *pflag.FlagSet) {
	o.format = diffFormat(reportText)
	flags.VarP(&o.format, "output", "o", "text, json, or markdown for a pull request's comment")
	flags.BoolVar(&o.summary, "summary", false, "list what changes, without the diffs")
}

// printDiff prints a report in the form that was asked for. For a summary in JSON, the caller has removed the diffs.
func (a *app) printDiff(o diffOutput, report any, outline *screen.Outline, whole func(*screen.Screen)) error {
	switch {
	case o.format == diffMarkdown:
		a.printf("%s", outline.Markdown(o.summary))
		return nil
	case o.summary:
		return a.printReport(reportFormat(o.format), report, func(out *screen.Screen) { out.Summary(outline) })
	}
	return a.printReport(reportFormat(o.format), report, whole)
}

// diffFormat is a reportFormat, or Markdown.
type diffFormat string

const diffMarkdown diffFormat = "markdown"

func (f *diffFormat) String() string { return string(*f) }
func (f *diffFormat) Type() string   { return "format" }

func (f *diffFormat) Set(value string) error {
	*f = diffFormat(value)
	if *f != diffMarkdown && new(reportFormat).Set(value) != nil {
		return fmt.Errorf("it must be %s, %s or %s", reportText, reportJSON, diffMarkdown)
	}
	return nil
}
