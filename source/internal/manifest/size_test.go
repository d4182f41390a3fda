package manifest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"keelson.io/keelson/source/snapshot"
)

func TestLimitsCountWhatADocumentExpandsTo(t *testing.T) {
	const (
		thing = "{apiVersion: x.test/v1, kind: Thing, metadata: {name: %s}, spec: %s}"
		chart = "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: c, annotations: {%s}}, spec: {chart: c, %s}}"
	)
	thousands := func(n int) string {
		return "{a: &a [" + strings.Repeat("1,", 999) + "], b: [" + strings.Repeat("*a,", n-1) + "]}"
	}
	things := func(spec, separator string) string {
		return strings.Join([]string{fmt.Sprintf(thing, "a", spec), fmt.Sprintf(thing, "b", spec), fmt.Sprintf(thing, "c", spec)}, separator)
	}
	escaped := strings.Repeat("<", 500_000)
	options := Options{ValuesFile: func(string) ([]byte, bool, error) { return []byte(thousands(30)), false, nil }}
	for _, c := range []struct{ name, text, want string }{
		{"a large object", fmt.Sprintf(thing, "a", strings.Repeat("é", 1_500_000)), ""},
		{"text that grows by its escapes", fmt.Sprintf(thing, "a", escaped+escaped), "limit of 3 MB"},
		{"a list of such texts", "[" + things(escaped, ",") + "]", "limit of 8 MB"},
		{"many values", fmt.Sprintf(thing, "a", thousands(99)), ""},
		{"too many values", fmt.Sprintf(thing, "a", thousands(100)), "limit of 100000 values"},
		{"too many in a list", "[" + things(thousands(40), ",") + "]", "limit of 100000 values"},
		{"as many in several documents", things(thousands(40), "\n---\n"), ""},
		{"too many in values", fmt.Sprintf(chart, "", "values: "+thousands(50)), "limit of 50000 values"},
		{"too many in valuesContent", fmt.Sprintf(chart, "", "valuesContent: '"+thousands(50)+"'"), "limit of 50000 values"},
		{"long texts in valuesContent", fmt.Sprintf(chart, "", "valuesContent: '{a: &a "+escaped+", b: *a}'"), "limit of 3 MB"},
		{"one values file", fmt.Sprintf(chart, "keelson.io/values-files: a.yaml", ""), ""},
		{"too many in values files", fmt.Sprintf(chart, "keelson.io/values-files: 'a.yaml,b.yaml'", ""), "limit of 50000 values"},
	} {
		got := Parse("f.yaml", []byte(c.text), Documents("f.yaml", []byte(c.text)), options)
		if (got.State == snapshot.Parsed) != (c.want == "") || !strings.Contains(fmt.Sprint(got.Faults), c.want) {
			t.Errorf("%s: got %s with %v, want %q", c.name, got.State, got.Faults, c.want)
		}
	}
}

func TestLimitsHoldAroundSubstitution(t *testing.T) {
	const (
		thing = "{apiVersion: x.test/v1, kind: Thing, metadata: {name: %s}, spec: '%s'}"
		chart = "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: c}, spec: {chart: c, valuesContent: '%s'}}"
	)
	filled := 0
	options := Options{Substitute: func(json []byte) ([]byte, error) {
		filled++
		return bytes.ReplaceAll(json, []byte("$(vars.mb)"), bytes.Repeat([]byte("x"), 1_000_000)), nil
	}}
	three := func(name string) string { return fmt.Sprintf(thing, name, strings.Repeat("$(vars.mb)", 3)) }
	aliases := "{v: $(vars.mb), a: &a [" + strings.Repeat("1,", 999) + "], b: [" + strings.Repeat("*a,", 50) + "]}"
	for _, c := range []struct {
		name, text, want string
		filled           int
	}{
		{"each object counts once", "[" + three("a") + "," + three("b") + "]", "", 2},
		{"an object that grows", fmt.Sprintf(thing, "a", strings.Repeat("$(vars.mb)", 4)), "limit of 3 MB", 1},
		{"a list that grows", "[" + three("a") + "," + three("b") + "," + three("c") + "]", "limit of 8 MB", 3},
		{"values too many to fill in", fmt.Sprintf(chart, aliases), "limit of 50000 values", 0},
	} {
		filled = 0
		got := Parse("f.yaml", []byte(c.text), Documents("f.yaml", []byte(c.text)), options)
		if (got.State == snapshot.Parsed) != (c.want == "") || !strings.Contains(fmt.Sprint(got.Faults), c.want) || filled != c.filled {
			t.Errorf("%s: got %s with %v after %d substitutions, want %q", c.name, got.State, got.Faults, filled, c.want)
		}
	}
}
