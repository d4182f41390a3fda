package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Given is a setting that was not left to its default.
type Given struct {
	// Source is empty but for a key of an item of sources.
	Source, Key string
	// Value has no credentials.
	Value string
	// Origin is a flag, a variable, a credential, or a file and line.
	Origin string
}

// Given lists the settings that Load found.
func (s *Settings) Given() []Given { return append(given("", s.flags, s.origins), s.extra...) }

var (
	urlUser  = regexp.MustCompile(`(?s)^(\w+://|[^/:]*:).*@`)
	urlQuery = regexp.MustCompile(`(?s)\?.*`)
)

func given(source string, flags *pflag.FlagSet, from origins) (all []Given) {
	flags.VisitAll(func(f *pflag.Flag) {
		if from[f.Name] == "" || f.Name == "name" {
			return
		}
		value := f.Value.String()
		if strings.HasSuffix(f.Name, "-url") || f.Name == "git-proxy" {
			value = urlQuery.ReplaceAllString(urlUser.ReplaceAllString(value, "${1}***@"), "?***")
		}
		all = append(all, Given{Source: source, Key: f.Name, Value: value, Origin: strings.TrimSuffix(from[f.Name], ": "+f.Name)})
	})
	return all
}

// CheckNewPaths refuses files and folders that old didn't name and that don't
// exist. At a start they may be still to come, but in a reload they are slips.
func (s *Settings) CheckNewPaths(old *Settings) error {
	var errs []error
	before := old.Given()
	for _, g := range s.Given() {
		if !namesPath(g.Key) || g.Key == "state-dir" || g.Value == "" ||
			slices.ContainsFunc(before, func(b Given) bool { return b.Key == g.Key && b.Value == g.Value }) {
			continue
		}
		if _, err := os.Stat(g.Value); errors.Is(err, fs.ErrNotExist) {
			errs = append(errs,
				fmt.Errorf("%s: %s names %s, which does not exist; correct the path, or create it", g.Origin, g.Key, g.Value))
		}
	}
	return errors.Join(errs...)
}
