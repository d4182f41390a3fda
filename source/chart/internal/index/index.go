// Package index reads a chart repository's index.yaml, keeping only what it
// takes to find an archive. Helm's loader needs many times the index's size in memory.
package index

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"
)

// Limits on an index: as it streams by, and when it must be parsed whole.
const (
	maxBytes      = 512 << 20
	maxKeptBytes  = 64 << 20
	maxWholeBytes = 32 << 20
)

var (
	// ErrIrregular means that Cut can't follow the layout, though Parse may.
	ErrIrregular = errors.New("the index has an unusual layout")
	errTooLarge  = fmt.Errorf("the index is larger than the limit of %d MiB, or %d MiB of versions and addresses",
		maxBytes>>20, maxKeptBytes>>20)
	errNotIndex = errors.New("this is not a chart repository's index; check the address in repo")
)

// Entry is one version of a chart.
type Entry struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls" yaml:"urls"`
	Digest  string   `json:"digest" yaml:"digest"`
}

// listing is an entry with the fields by which Helm judges it.
type listing struct {
	Entry        `yaml:",inline"`
	Name         string `json:"name" yaml:"name,omitempty"`
	Type         string `json:"type" yaml:"type,omitempty"`
	Dependencies []struct {
		Alias string `json:"alias" yaml:"alias,omitempty"`
	} `json:"dependencies" yaml:"dependencies,omitempty"`
}

var validAlias = regexp.MustCompile(`^[\w-]*$`)

// isValid is false for an entry that Helm skips, but for one that has no name.
func (l listing) isValid() bool {
	for _, dependency := range l.Dependencies {
		if !validAlias.MatchString(dependency.Alias) {
			return false
		}
	}
	_, err := semver.NewVersion(l.Version)
	return err == nil && !strings.Contains(l.Name, "/") && slices.Contains([]string{"", "application", "library"}, l.Type)
}

// Index maps each chart's name to its entries as YAML, parsed only on demand.
type Index map[string]string

// Entries returns the versions of a chart that are valid and have an address.
func (x Index) Entries(name string) ([]Entry, error) {
	var all []listing
	var usable []Entry
	if err := yaml.Unmarshal([]byte(x[name]), &all); err != nil {
		return nil, fmt.Errorf("the index's entries for %q are not valid: %w", name, err)
	}
	// An index that an earlier release cached has no names at all.
	named := slices.ContainsFunc(all, func(l listing) bool { return l.Name != "" })
	for _, entry := range all {
		if len(entry.URLs) > 0 && entry.isValid() && (entry.Name != "" || !named) {
			usable = append(usable, entry.Entry)
		}
	}
	return usable, nil
}

func (x Index) add(name string, entries []listing) error {
	encoded, err := yaml.Marshal(entries)
	x[name] = string(encoded)
	return err
}

// Cut reads an index as a stream, in block YAML or in JSON.
func Cut(r io.Reader) (Index, error) {
	limited := &io.LimitedReader{R: r, N: maxBytes}
	buffered := bufio.NewReaderSize(limited, 64<<10)
	start, err := buffered.Peek(16)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	cut := cutYAML
	if bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		cut = cutJSON
	}
	index, err := cut(buffered)
	if limited.N == 0 {
		return nil, errTooLarge
	}
	return index, err
}

func cutJSON(r io.Reader) (Index, error) {
	decoder := json.NewDecoder(r)
	var index Index
	kept := 0
	err := eachKey(decoder, func(key string) error {
		if key != "entries" {
			return decoder.Decode(new(json.RawMessage))
		}
		index = Index{}
		return eachKey(decoder, func(name string) error {
			var entries []listing
			if err := decoder.Decode(&entries); err != nil {
				return err
			}
			if err := index.add(name, entries); err != nil {
				return err
			}
			kept += len(name) + len(index[name])
			if kept > maxKeptBytes {
				return errTooLarge
			}
			return nil
		})
	})
	var syntax *json.SyntaxError
	var mistyped *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax), errors.As(err, &mistyped), errors.Is(err, io.EOF), err == nil && index == nil:
		return nil, ErrIrregular
	case err != nil:
		return nil, err
	}
	return index, nil
}

// eachKey reads a JSON object, leaving each value to visit.
func eachKey(decoder *json.Decoder, visit func(key string) error) error {
	open, err := decoder.Token()
	if err != nil {
		return err
	}
	if open != json.Delim('{') {
		return ErrIrregular
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		if err := visit(fmt.Sprint(key)); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

// Parse reads an index of any layout, at many times its size in memory.
func Parse(r io.Reader) (Index, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxWholeBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxWholeBytes {
		return nil, fmt.Errorf("the index is larger than the limit of %d MiB for one that is not laid out as `helm repo index` does",
			maxWholeBytes>>20)
	}
	var whole struct {
		APIVersion string               `yaml:"apiVersion"`
		Entries    map[string][]listing `yaml:"entries"`
	}
	// The parser's errors quote the text, which may be any page that the daemon can reach.
	if yaml.Unmarshal(text, &whole) != nil || whole.APIVersion == "" && whole.Entries == nil {
		return nil, errNotIndex
	}
	index := Index{}
	for name, entries := range whole.Entries {
		if err := index.add(name, entries); err != nil {
			return nil, err
		}
	}
	return index, nil
}
