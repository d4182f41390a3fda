package logging

import (
	"bytes"
	"io"
	"regexp"

	"github.com/rs/zerolog"

	"keelson.io/keelson/apply/redact"
)

// jsonString matches each string of an event, so that no match spans two fields.
var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// redactingWriter hides the credentials in URLs, whichever library logged them. The
// secrets of a file or release are hidden earlier, by the code that knows them.
type redactingWriter struct{ out zerolog.LevelWriter }

func redacting(out io.Writer) redactingWriter { return redactingWriter{zerolog.MultiLevelWriter(out)} }

func (w redactingWriter) Write(event []byte) (int, error) {
	return w.WriteLevel(zerolog.InfoLevel, event)
}

func (w redactingWriter) WriteLevel(level zerolog.Level, event []byte) (int, error) {
	redacted := event
	if bytes.ContainsRune(event, '@') {
		redacted = jsonString.ReplaceAllFunc(event, func(text []byte) []byte { return []byte(redact.New().Message(string(text))) })
	}
	_, err := w.out.WriteLevel(level, redacted)
	return len(event), err
}
