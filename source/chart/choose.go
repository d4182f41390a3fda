package chart

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/Masterminds/semver/v3"
)

const maxSuggestions = 5

// isExact reports whether version names one version, or a tag, rather than a range.
func isExact(version string) bool {
	if version == "" {
		return false
	}
	_, err := semver.NewConstraint(version)
	return err != nil || isSemver(version)
}

func isSemver(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

func isOlder(a, b string) bool {
	first, firstErr := semver.NewVersion(a)
	second, secondErr := semver.NewVersion(b)
	return firstErr == nil && secondErr == nil && first.LessThan(second)
}

// wantedVersion is the pinned version while the request's range still allows it.
func (ref *reference) wantedVersion() string {
	if ref.Pin.Version != "" && !isExact(ref.Version) {
		if _, err := chooseVersion([]string{ref.Pin.Version}, ref.Version); err == nil {
			return ref.Pin.Version
		}
	}
	return ref.Version
}

// chooseVersion picks as Helm does: the version spelt as wanted, else the
// newest in that range, where no range means the newest stable one.
func chooseVersion(versions []string, wanted string) (string, error) {
	if wanted != "" && slices.Contains(versions, wanted) {
		return wanted, nil
	}
	var sorted []*semver.Version
	for _, version := range versions {
		if parsed, err := semver.NewVersion(version); err == nil {
			sorted = append(sorted, parsed)
		}
	}
	// Versions that differ only after "+" are equal, so it takes Helm's own sort to pick the same one.
	sort.Sort(sort.Reverse(semver.Collection(sorted)))
	allowed, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	var newest []string
	for _, version := range sorted {
		if err == nil && allowed.Check(version) {
			return version.Original(), nil
		}
		if len(newest) < maxSuggestions {
			newest = append(newest, version.Original())
		}
	}
	cause := fmt.Sprintf("no version matches %q", wanted)
	switch {
	case err != nil:
		cause = fmt.Sprintf("%q is neither a version nor a range", wanted)
	case wanted == "":
		cause = "there is no stable version"
	}
	if len(newest) == 0 {
		return "", errors.New(cause)
	}
	return "", fmt.Errorf("%s; set version to one that exists, such as %s", cause, strings.Join(newest, ", "))
}

// suggest returns a clause that lists the names most like wanted, or "".
func suggest(wanted string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	scores := make(map[string]float64, len(names))
	for _, name := range names {
		scores[name] = likeness(strings.ToLower(wanted), strings.ToLower(name))
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	return "; the nearest names there are " + strings.Join(names[:min(len(names), maxSuggestions)], ", ")
}

// likeness is the share of letter pairs that two names have in common.
func likeness(a, b string) float64 {
	shared := 0
	for i := 0; i+2 <= len(a); i++ {
		if strings.Contains(b, a[i:i+2]) {
			shared++
		}
	}
	return float64(shared) / float64(len(a)+len(b))
}
