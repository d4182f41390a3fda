package chart

import (
	"strings"
	"testing"
)

func TestNewerThan(t *testing.T) {
	all := strings.Fields("0.1.0 0.1.5 0.2.0 1.0.0 1.4.0 1.10.0 v2.0.0 2.1.0+up3 3.0.0-rc.1 3.0.0-rc.2 nightly")
	for _, c := range []struct{ wanted, inRange, beyond, fault string }{
		{wanted: "1.0.0", inRange: "1.10.0", beyond: "2.1.0+up3"},
		{wanted: "1.10.0", beyond: "2.1.0+up3"},
		{wanted: "0.1.0", inRange: "0.1.5", beyond: "2.1.0+up3"},
		{wanted: "2.0.0", inRange: "2.1.0+up3"},
		{wanted: "v2.0.0", inRange: "2.1.0+up3"},
		{wanted: "2.1.0+up3"},
		{wanted: "3.0.0-rc.1", inRange: "3.0.0-rc.2"},
		{wanted: "3.0.0-rc.2"},
		{wanted: "1.x", inRange: "1.10.0", beyond: "2.1.0+up3"},
		{wanted: "~1.4", beyond: "2.1.0+up3"},
		{wanted: ">=1.0.0", inRange: "2.1.0+up3"},
		{wanted: "^2.1.0"},
		{wanted: "1.5.0", fault: "no version matches"},
		{wanted: "^4", fault: "no version matches"},
		{wanted: "newest", fault: "neither a version nor a range"},
	} {
		inRange, beyond, err := newerThan(c.wanted, all)
		if inRange != c.inRange || beyond != c.beyond ||
			(err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: got %q, %q, %v; want %q, %q, %q", c.wanted, inRange, beyond, err, c.inRange, c.beyond, c.fault)
		}
	}
}

func TestNewerSkipsWhatHasNoVersionToCompare(t *testing.T) {
	for why, request := range map[string]Request{
		"holds the chart":  {Content: "AAAA"},
		"local file":       {Chart: staticPrefix + "/charts/a"},
		"one archive":      {Chart: "https://me:hunter2@127.0.0.1:1/a-1.0.0.tgz?token=hunter2"},
		"digest alone":     {Chart: "oci://127.0.0.1:1/a@sha256:00"},
		"not a version":    {Chart: "oci://127.0.0.1:1/a:latest"},
		"names no version": {Chart: "a", Repo: "https://me:hunter2@127.0.0.1:1"},
	} {
		got, err := NewStore(Options{}).Newer(t.Context(), request)
		if err != nil || !strings.Contains(got.Skipped, why) || strings.Contains(got.Chart+got.Repo, "hunter2") {
			t.Errorf("%s: got %+v, %v", why, got, err)
		}
	}
}
