package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// EscapeForYAML returns JSON that a YAML parser reads as the same value. JSON may hold
// characters raw that YAML refuses, or takes for line breaks.
func EscapeForYAML(data []byte) []byte {
	var escaped []byte
	for {
		at := bytes.IndexFunc(data, isUnsafeInYAML)
		switch {
		case at < 0 && escaped == nil:
			return data
		case at < 0:
			return append(escaped, data...)
		}
		r, size := utf8.DecodeRune(data[at:])
		escaped = fmt.Appendf(append(escaped, data[:at]...), `\u%04x`, r)
		data = data[at+size:]
	}
}

func isUnsafeInYAML(r rune) bool {
	return r >= 0x7f && (r <= 0x9f || r == 0x2028 || r == 0x2029 || r == 0xfffe || r == 0xffff)
}

// MarshalYAML is yaml.Marshal for a value whose strings may hold any character.
func MarshalYAML(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(EscapeForYAML(data))
}
