// Package ci tests the Renovate preset. The end-to-end tests run the CI files.
package ci

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// extract follows Renovate's recursive strategy, whose patterns are RE2 as Go's are. It gives
// each match's named groups, and under "replace" the text that an update rewrites.
func extract(text string, patterns []string, outer map[string]string) (found []map[string]string) {
	if len(patterns) == 0 {
		outer["replace"] = text
		return []map[string]string{outer}
	}
	pattern := regexp.MustCompile(patterns[0])
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups := maps.Clone(outer)
		for i, name := range pattern.SubexpNames() {
			groups[name] = match[i]
		}
		found = append(found, extract(match[0], patterns[1:], groups)...)
	}
	return found
}

func TestRenovatePresetFindsEachChartsVersion(t *testing.T) {
	var preset struct {
		CustomManagers []struct {
			DatasourceTemplate string
			MatchStrings       []string
		}
	}
	if err := json.Unmarshal([]byte(read(t, "renovate.json")), &preset); err != nil {
		t.Fatal(err)
	}
	want := []string{
		"helm|https://charts.example.com/stable|plain|1.0.0|version: 1.0.0",
		`helm|https://charts.example.com|quoted|2.0.0|version: "2.0.0`,
		`helm|https://charts.example.com|wide|>=3.0.0 <4.0.0|version: ">=3.0.0 <4.0.0`,
		"docker||registry.example.com/charts/oci|v4.0.0|version: v4.0.0",
		"docker||registry.example.com:5000/charts/tagged|5.0.0|oci://registry.example.com:5000/charts/tagged:5.0.0",
	}
	clean := read(t, "testdata/helmcharts.yaml")
	for form, text := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "no final newline": strings.TrimSpace(clean), "BOM": "\ufeff" + clean,
	} {
		var got []string
		for _, manager := range preset.CustomManagers {
			for _, g := range extract(text, manager.MatchStrings, map[string]string{}) {
				fields := []string{manager.DatasourceTemplate, g["registryUrl"], g["depName"], g["currentValue"], g["replace"]}
				got = append(got, strings.Join(fields, "|"))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", form, diff)
		}
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
