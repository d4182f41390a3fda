package object

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
)

// Mask hides the secrets in a message.
func Mask(text string, secrets []string) string {
	return redact.New(secrets...).Message(text)
}

// SecretValues returns the values in a Secret, and none for any other object.
func SecretValues(w *Wanted) []string {
	var secret struct{ Data, StringData map[string]any }
	if !w.Is(kube.Secrets) || json.Unmarshal(w.JSON, &secret) != nil {
		return nil
	}
	var values []string
	for _, value := range secret.StringData {
		values = append(values, fmt.Sprint(value))
	}
	for _, value := range secret.Data {
		values = append(values, fmt.Sprint(value))
		if plain, err := base64.StdEncoding.DecodeString(fmt.Sprint(value)); err == nil {
			values = append(values, string(plain))
		}
	}
	return values
}

var (
	// A value of the wrong type may be a Secret that was indented too far. The first form
	// ends with its line, and the second can hold line breaks.
	quotedValue = regexp.MustCompile(`got &(value\.valueUnstructured\{.*|\{(?s:.*))`)
	// A refused patch is quoted whole, and so may hold anything.
	quotedPatch = regexp.MustCompile(`(?s)Invalid value: "(\{|map\[).*(\}|\])": `)
)

// reworded keeps an error's kind while changing its text.
type reworded struct {
	text string
	err  error
}

func (e *reworded) Error() string { return e.text }
func (e *reworded) Unwrap() error { return e.err }

// withoutSecrets takes out of err what the server quoted, where that may be secret.
func withoutSecrets(w *Wanted, err error) error {
	text := quotedPatch.ReplaceAllString(err.Error(), "")
	text = quotedValue.ReplaceAllString(text, "got a value of another type")
	if w.Is(kube.Secrets) {
		text = redact.New(SecretValues(w)...).Message(text)
	}
	if text == err.Error() {
		return err
	}
	return &reworded{text: text, err: err}
}
