package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

var sourceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// Flags defines the keys of an item of sources, with c's values as the defaults.
func (c *Source) Flags(f *pflag.FlagSet) {
	f.StringVar(&c.Name, "name", "", "")
	f.StringVar(&c.Dir, "manifests-dir", "", "")
	f.StringVar(&c.Overlay, "overlay", "", "")
	f.StringSliceVar(&c.Disable, "disable", c.Disable, "")
	f.StringVar(&c.Drift, "drift", c.Drift, "")
	f.BoolVar(&c.PruneRemoved, "prune-removed", c.PruneRemoved, "")
	c.Git.placeFlags(f)
	c.Git.pollFlags(f)
	c.Git.accessFlags(f)
	c.Git.reportFlags(f)
}

// loadSources fills Extra from the files' sources list.
func (s *Settings) loadSources(file *table) (errs []error) {
	for _, item := range file.sources {
		source, faults := s.loadSource(item)
		errs = append(errs, faults...)
		if len(faults) == 0 {
			s.Extra = append(s.Extra, source)
		}
	}
	if s.Git.URL != "" || !slices.ContainsFunc(s.Extra, func(c Source) bool { return c.Dir == "" }) {
		return errs
	}
	for _, name := range slices.Sorted(maps.Keys(file.entries)) {
		if strings.HasPrefix(name, "git-") && name != "git-url" {
			errs = append(errs,
				fmt.Errorf("%s: %s is for a git-url at the top level, and there is none; move it into its source",
					file.entries[name].at, name))
		}
	}
	return errs
}

func (s *Settings) loadSource(item located) (Source, []error) {
	// Git settings are not inherited, so that no token goes to a host it wasn't meant for.
	c := Source{Disable: s.Disable, Drift: s.Drift, PruneRemoved: s.PruneRemoved}
	flags, from, keys := pflag.NewFlagSet("", pflag.ContinueOnError), origins{}, &table{}
	c.Flags(flags)
	errs := keys.merge(item, flags)
	errs = append(errs, keys.apply(flags, from)...)
	errs = append(errs, checkValues(flags, from)...)
	if len(errs) > 0 {
		return c, errs
	}
	if wrong := s.misfit(c, keys); wrong != "" {
		return c, []error{fmt.Errorf("%s: %s", item, wrong)}
	}
	errs = s.loadCredentials(flags, from, c.Name+".")
	s.extra = append(s.extra, given(c.Name, flags, from)...)
	return c, errs
}

// misfit says why a source can't join the others, or "".
func (s *Settings) misfit(c Source, keys *table) string {
	switch {
	case c.Name == "":
		return "the source has no name; add name: NAME"
	case !sourceName.MatchString(c.Name):
		return "a source's name may have up to 63 letters, digits, dots, hyphens and underscores, and no colon"
	case (c.Dir == "") == (c.Git.URL == ""):
		return fmt.Sprintf("source %s needs either manifests-dir or git-url", c.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(keys.entries)) {
		if c.Dir != "" && strings.HasPrefix(name, "git-") {
			return fmt.Sprintf("source %s is a directory, so %s means nothing to it; remove the key", c.Name, name)
		}
	}
	for _, other := range s.Sources() {
		if other.Name == c.Name {
			return fmt.Sprintf("there is already a source named %s; choose another name", c.Name)
		}
		if dir, _ := filepath.Abs(other.Dir); other.Dir != "" && dir == filepath.Clean(c.Dir) {
			return fmt.Sprintf("sources %s and %s are the same directory; keep one", other.Name, c.Name)
		}
	}
	return ""
}
