package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"keelson.io/keelson/source/internal/document"
	"keelson.io/keelson/source/internal/redact"
	"keelson.io/keelson/source/snapshot"
)

// Any value may be secret, and parsers quote parts of values, which no search
// for whole secrets would find. So this file keeps all values out of errors.

// libraryWords are what Go's templates, Helm and the schema validator say themselves.
const libraryWords = `template: executing "gotpl" error calling during function execution cannot parse not defined
	undefined variable unexpected unclosed unterminated quoted string action operand command character number syntax
	nil pointer evaluating interface evaluate field wrong type for value expected invalid range iterate over index
	nested reference name unable to execute the values schema of chart does not match pattern valid want must missing`

var (
	// quotedTemplate is where Helm repeats the whole text given to tpl.
	quotedTemplate = regexp.MustCompile(`(error during tpl function execution|cannot parse template)(?: for)? "(?:[^"\\]|\\.)*"`)
	messageWord    = regexp.MustCompile(`[\pL\pN_]+`)
	// escape would pass for the first letter of the next word.
	escape    = regexp.MustCompile(`\\[nrt]`)
	valuePath = regexp.MustCompile(`\.Values(\.\w+)+`)
)

// withoutValues hides each word of an error that only the given values hold.
func withoutValues(err error, loaded *chart.Chart, given map[string]any) error {
	message := quotedTemplate.ReplaceAllString(err.Error(), "$1")
	// The chart's author wrote this message for the user, with fail or required.
	if strings.HasPrefix(message, "execution error at (") {
		return errors.New(message)
	}
	var public, private strings.Builder
	fmt.Fprintln(&public, libraryWords, valuePath.FindAllString(message, -1))
	writeChartText(&public, loaded)
	writeKeysAndStrings(&public, &private, given)

	words := messageWord.FindAllString(escape.ReplaceAllString(message, " "), -1)
	slices.Sort(words)
	words = slices.DeleteFunc(slices.Compact(words), func(word string) bool {
		return !strings.Contains(private.String(), word) || strings.Contains(public.String(), word)
	})
	return errors.New(redact.Text(message, words...))
}

func writeChartText(text *strings.Builder, c *chart.Chart) {
	fmt.Fprintf(text, "%s\n%s\n", c.ChartFullPath(), c.Schema)
	for _, file := range c.Templates {
		fmt.Fprintf(text, "%s\n%s\n", file.Name, file.Data)
	}
	for _, subchart := range c.Dependencies() {
		writeChartText(text, subchart)
	}
}

func writeKeysAndStrings(keys, texts *strings.Builder, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			fmt.Fprintln(keys, key)
			writeKeysAndStrings(keys, texts, inner)
		}
	case []any:
		for _, inner := range value {
			writeKeysAndStrings(keys, texts, inner)
		}
	case string:
		fmt.Fprintln(texts, value)
	}
}

// outputError says why Helm's parser refused text, which is one document of a template's output.
func outputError(file, output, text string) error {
	fault := document.Explain([]byte(text))
	if fault == nil {
		fault = &snapshot.Fault{
			Line: 1, Cause: "the document is not a map with text for its apiVersion, kind, name and annotations",
			Hint: "check the template's indentation and quotes",
		}
	}
	before, _, _ := strings.Cut(output, text)
	line := strings.Count(before, "\n") + fault.Line
	return fmt.Errorf("YAML parse error on %s: line %d of its output: %s; %s", file, line, fault.Cause, fault.Hint)
}

// withoutQuotes replaces a parser's error if the text is not sound YAML, as only that kind of error quotes it.
func withoutQuotes(err error, text string) error {
	if fault := document.Explain([]byte(text)); fault != nil {
		return fmt.Errorf("line %d: %s; %s", fault.Line, fault.Cause, fault.Hint)
	}
	return err
}
