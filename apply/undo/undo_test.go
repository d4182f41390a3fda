package undo

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"keelson.io/keelson/apply/object"
)

func uidsOf(copies []Copy) string {
	var uids []string
	for _, c := range copies {
		uids = append(uids, string(c.UID))
	}
	return strings.Join(uids, " ")
}

func TestPlanTrim(t *testing.T) {
	now := time.Now()
	aged := func(hours time.Duration, size int) Copy {
		made := now.Add(-hours * time.Hour)
		return Copy{UID: types.UID(fmt.Sprint(int(hours))), Time: made, Expires: made.Add(10 * time.Hour), Size: size}
	}
	for name, row := range map[string]struct {
		copies     []Copy
		keep, next time.Duration
		out        string
	}{
		"nothing was deleted":        {keep: time.Hour},
		"one has expired":            {[]Copy{aged(1, 1), aged(4, 1), aged(11, 1)}, 10 * time.Hour, 6 * time.Hour, "11"},
		"the time was shortened":     {[]Copy{aged(1, 1), aged(4, 1)}, 2 * time.Hour, time.Hour, "4"},
		"copies were turned off":     {[]Copy{aged(1, 1), aged(11, 1)}, 0, 9 * time.Hour, "11"},
		"the oldest go for the size": {[]Copy{aged(1, maxTotal/2), aged(2, maxTotal/2), aged(3, 1)}, 0, 9 * time.Hour, "2 3"},
	} {
		if out, next := planTrim(row.copies, row.keep, now); uidsOf(out) != row.out || next != row.next {
			t.Errorf("%s: got %q and %s, want %q and %s", name, uidsOf(out), next, row.out, row.next)
		}
	}
}

func TestChoose(t *testing.T) {
	copyOf := func(uid types.UID, kind, name, file, chart string) Copy {
		ref := object.Ref{Kind: kind, Namespace: "ns", Name: name}
		if kind == "HelmChart" {
			ref.Group = "helm.cattle.io"
		}
		return Copy{UID: uid, Ref: ref, Object: ref.ID(), Cause: Cause{File: file, HelmChart: chart}}
	}
	copies := []Copy{
		copyOf("new", "Secret", "a", "dir:x/a.yaml", ""), copyOf("old", "Secret", "a", "dir:x/a.yaml", ""),
		copyOf("other", "Secret", "b", "dir:y/a.yaml", ""),
		copyOf("chart", "HelmChart", "web", "dir:z/web.yaml", ""), copyOf("password", "Secret", "web", "dir:z/web.yaml", "ns/web"),
	}
	for name, want := range map[string]string{
		"secret/ns/a": "new", "old": "old", "x/a.yaml": "new", "dir:y/a.yaml": "other", "web.yaml": "password chart",
		"web": "password chart", "HelmChart/ns/web": "password chart", "a.yaml": "could mean", "nothing": "no copy",
	} {
		chosen, err := Choose(copies, name)
		if err == nil && uidsOf(chosen) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q and %v, want %q", name, uidsOf(chosen), err, want)
		}
	}
}
