package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	maxMessageBytes = 2000
	maxWarnings     = 50
)

var (
	unknownFunction = regexp.MustCompile(`function "\w+" not defined`)
	endlessInclude  = regexp.MustCompile(`nested reference name: (\S+): unable to execute template`)
	// Helm's warnings about values end with the value in brackets.
	shownValue = regexp.MustCompile(`(?s) \(.*\)$`)
)

// explain turns Helm's error into a message of bounded length with a next step.
func explain(err error) string {
	message := err.Error()
	byChart := strings.HasPrefix(message, "execution error at (") // The words of fail or required.
	if found := endlessInclude.FindStringSubmatch(message); found != nil && !byChart {
		return fmt.Sprintf("the chart's templates recurse without end: %q includes itself", found[1])
	}
	if unknownFunction.MatchString(message) && !byChart {
		message += fmt.Sprintf("; unless that is a slip, the chart wants a newer Helm, got %s", HelmVersion)
	}
	if len(message) > maxMessageBytes {
		// The start names the file, and the end the cause.
		message = strings.ToValidUTF8(message[:maxMessageBytes/2]+" ... "+message[len(message)-maxMessageBytes/2:], "")
	}
	return message
}

// warningLog collects our warnings, and those that Helm writes to the standard logger.
type warningLog struct{ lines []string }

func (w *warningLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	for _, prefix := range []string{"warning: ", "Warning: ", "WARNING: ", "info: "} {
		text = strings.TrimPrefix(text, prefix)
	}
	w.add(shownValue.ReplaceAllString(text, ""))
	return len(line), nil
}

func (w *warningLog) add(text string) {
	if len(w.lines) < maxWarnings && !slices.Contains(w.lines, text) {
		w.lines = append(w.lines, text)
	}
}

func (w *warningLog) sorted() []string { return slices.Sorted(slices.Values(w.lines)) }
