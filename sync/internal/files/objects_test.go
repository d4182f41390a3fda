package files

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
)

func ref(name string) object.Ref { return object.Ref{Kind: "ConfigMap", Namespace: "n", Name: name} }

func item(name, content string) object.Item {
	return object.Item{Wanted: object.Wanted{Ref: ref(name), JSON: []byte(content), Where: "a.yaml:1"}}
}

func applied(name, content string) api.Entry {
	wanted := item(name, content)
	return api.Entry{Ref: wanted.Ref, Hash: wanted.Hash()}
}

func describe(p objectPlan) string {
	var steps []string
	for _, r := range p.unpatch {
		steps = append(steps, "unpatch "+r.Name)
	}
	for _, o := range p.postponed {
		steps = append(steps, "postpone "+o.Name)
	}
	for _, i := range p.apply {
		steps = append(steps, map[bool]string{true: "create ", false: "update "}[i.New]+i.Name)
	}
	for _, o := range p.blocked {
		steps = append(steps, "block "+o.Name)
	}
	for _, r := range p.dropped {
		steps = append(steps, "drop "+r.Name)
	}
	for _, e := range p.inventory {
		steps = append(steps, map[bool]string{true: "intend ", false: "list "}[e.Hash == ""]+e.Name)
	}
	return strings.Join(steps, ", ")
}

func TestPlanObjects(t *testing.T) {
	a := []object.Item{item("a", "1")}
	hasA := []api.Entry{applied("a", "1")}
	patchOfA := []object.Item{item("a", "1")}
	patchOfA[0].Role = object.Patch
	patchesA := []api.Entry{{Ref: ref("a"), Hash: "x", Patch: true}}
	unserved := map[object.Ref]error{ref("a"): errors.New("no such kind")}
	others := func(c claim) map[object.Ref]claim { return map[object.Ref]claim{ref("a"): c} }
	recordedAs := func(r object.Ref) []api.Entry { return []api.Entry{{Ref: r, Hash: "x"}} }
	for name, row := range map[string]struct {
		facts objectFacts
		want  string
	}{
		"a new object":             {objectFacts{wanted: a}, "create a, intend a"},
		"nothing changed":          {objectFacts{wanted: a, recorded: hasA}, "list a"},
		"an edit":                  {objectFacts{wanted: a, recorded: []api.Entry{applied("a", "0")}}, "update a, intend a"},
		"a crash after the intent": {objectFacts{wanted: a, recorded: []api.Entry{{Ref: ref("a")}}}, "update a, intend a"},
		"dropped from the file":    {objectFacts{recorded: hasA}, "drop a, list a"},
		"another file has it":      {objectFacts{wanted: a, claims: others(claim{conflict: "b.yaml:1"})}, "block a"},
		"taken over from another":  {objectFacts{wanted: a, claims: others(claim{recorded: true})}, "update a, intend a"},
		"on its way to another":    {objectFacts{recorded: hasA, claims: others(claim{wanted: true})}, "intend a"},
		"arrived in another":       {objectFacts{recorded: hasA, claims: others(claim{wanted: true, applied: true})}, ""},
		"a patch is withdrawn":     {objectFacts{recorded: patchesA}, "unpatch a"},
		"a patch becomes an object": {
			objectFacts{wanted: a, recorded: patchesA}, "unpatch a, update a, intend a"},
		"a patch on another file's object": {
			objectFacts{wanted: patchOfA, claims: others(claim{conflict: "b.yaml:1", recorded: true})}, "update a, intend a"},
		"its kind is no longer there": {
			objectFacts{wanted: a, recorded: hasA, refused: unserved}, "block a, list a"},
		"its kind has gone, and its scope with it": {
			objectFacts{wanted: a, recorded: recordedAs(object.Ref{Kind: "ConfigMap", Name: "a"}), refused: unserved}, "block a, list a"},
		"its group is mistyped": {
			objectFacts{wanted: a, recorded: recordedAs(object.Ref{Group: "apps", Kind: "ConfigMap", Namespace: "n", Name: "a"}), refused: unserved},
			"block a, list a"},
	} {
		if got := describe(planObjects(row.facts)); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestRightfulOwner(t *testing.T) {
	for name, row := range map[string]struct {
		wanting, recording []string
		want               string
	}{
		"nobody wants it":                      {nil, []string{"a"}, ""},
		"two new files want it":                {[]string{"a", "b"}, nil, "a"},
		"a later name had it first":            {[]string{"a", "b"}, []string{"b"}, "b"},
		"the file that had it has given it up": {[]string{"a"}, []string{"b"}, "a"},
		"the file that had it can't be read":   {[]string{"a"}, []string{"unreadable"}, "unreadable"},
	} {
		if got := rightfulOwner(row.wanting, row.recording, func(name string) bool { return name == "unreadable" }); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestAPlanLosesTrackOfNothingAndSettles(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "500"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		f := objectFacts{refused: map[object.Ref]error{}, claims: map[object.Ref]claim{}}
		for i := range 6 {
			name := fmt.Sprint("o", i)
			if content := rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "wanted"); content != "" {
				f.wanted = append(f.wanted, item(name, content))
			}
			if content := rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "recorded"); content != "" {
				f.recorded = append(f.recorded, applied(name, content))
			}
			if rapid.IntRange(0, 4).Draw(t, "refused") == 0 {
				f.refused[ref(name)] = errors.New("refused")
			}
			f.claims[ref(name)] = rapid.SampledFrom([]claim{
				{}, {}, {recorded: true}, {wanted: true},
				{conflict: "b", wanted: true}, {conflict: "b", wanted: true, recorded: true, applied: true},
			}).Draw(t, "claim")
		}
		p := planObjects(f)
		listed := func(r object.Ref) int {
			return slices.IndexFunc(p.inventory, func(e api.Entry) bool { return e.Ref == r })
		}
		for _, i := range p.apply {
			if at := listed(i.Ref); at < 0 || p.inventory[at].Hash != "" || f.claims[i.Ref].conflict != "" {
				t.Fatalf("%s is written with no intent recorded, or over a better claim", i.Ref)
			}
		}
		for _, r := range p.dropped {
			if f.claims[r].wanted || slices.ContainsFunc(f.wanted, func(i object.Item) bool { return i.Ref == r }) {
				t.Fatalf("%s is dropped though it is wanted", r)
			}
		}
		for _, e := range f.recorded {
			if listed(e.Ref) < 0 && f.claims[e.Ref].conflict == "" {
				t.Fatalf("%s is forgotten though no other file has it", e.Ref)
			}
		}
		for _, i := range p.apply {
			p.inventory[listed(i.Ref)].Hash = i.Hash()
		}
		f.recorded = p.inventory
		if again := planObjects(f); len(again.apply) > 0 || !slices.Equal(again.inventory, p.inventory) {
			t.Fatalf("a second plan is %s", describe(again))
		}
	})
}
