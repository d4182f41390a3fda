package owners

import (
	"slices"
	"testing"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
)

func TestIndex(t *testing.T) {
	shared, own := object.Ref{Kind: "Secret", Name: "shared"}, object.Ref{Kind: "Secret", Name: "own"}
	a, b := object.Owner{File: "git:a.yaml"}, object.Owner{File: "manifests:b.yaml"}
	release := object.Owner{Release: kube.Key{Namespace: "default", Name: "app"}}
	var woken []object.Owner
	index := NewIndex(func(owner object.Owner) { woken = append(woken, owner) })
	step := func(what string, do func(), wantWoken ...object.Owner) {
		t.Helper()
		woken = nil
		do()
		slices.SortFunc(woken, compare)
		if !slices.Equal(woken, wantWoken) {
			t.Errorf("%s woke %v, want %v", what, woken, wantWoken)
		}
	}
	step("a first claim", func() { index.SetWanted(release, []object.Ref{shared}) })
	step("a file's claim on it", func() { index.SetWanted(b, []object.Ref{shared, own}) }, release)
	step("another source's claim", func() { index.SetWanted(a, []object.Ref{shared}) }, b, release)
	step("a release's unchanged claim", func() { index.SetWanted(release, []object.Ref{shared}) })
	step("a record", func() { index.SetRecorded(b, []object.Ref{own}) })

	before := index.Of(shared)
	step("giving it up", func() { index.SetWanted(a, nil) }, b, release)
	if want := []object.Owner{a, b, release}; !slices.Equal(before.WantedBy, want) {
		t.Errorf("the claims that were read before are %v, want %v", before.WantedBy, want)
	}
	if other, _ := index.Of(shared).WantedByOther(b); other != release {
		t.Errorf("the other claimant is %v, want the release", other)
	}
	if claims := index.Of(own); !slices.Equal(claims.RecordedBy, []object.Owner{b}) {
		t.Errorf("the object is recorded by %v", claims.RecordedBy)
	}
}

func TestWhatAnOwnerHasDropped(t *testing.T) {
	a, b := object.Ref{Kind: "Secret", Name: "a"}, object.Ref{Kind: "Secret", Name: "b"}
	self, other := object.Owner{Release: kube.Key{Name: "app"}}, object.Owner{File: "git:a.yaml"}
	index := NewIndex(func(object.Owner) {})
	render := func(owner object.Owner, refs []object.Ref) { index.SetRendered(owner, refs) }
	for _, step := range []struct {
		what    string
		set     func(object.Owner, []object.Ref)
		owner   object.Owner
		refs    []object.Ref
		dropped []object.Ref
		moves   bool
	}{
		{"a want", index.SetWanted, self, []object.Ref{a}, nil, false},
		{"a record of more", index.SetRecorded, self, []object.Ref{a, b}, []object.Ref{b}, false},
		{"another's want", index.SetWanted, other, []object.Ref{b}, []object.Ref{b}, true},
		{"a render of the other object", render, self, []object.Ref{b}, []object.Ref{a}, true},
		{"the end of that", render, self, nil, []object.Ref{b}, true},
		{"the end of the other's want", index.SetWanted, other, nil, []object.Ref{b}, true},
		{"the end of all wants", index.SetWanted, self, nil, []object.Ref{a, b}, false},
		{"the end of the record", index.SetRecorded, self, nil, nil, false},
	} {
		before := index.Moves()
		step.set(step.owner, step.refs)
		if got := index.Dropped(); !slices.Equal(got[self], step.dropped) || len(got) != min(len(step.dropped), 1) {
			t.Errorf("after %s: dropped are %v, want %v", step.what, got, step.dropped)
		}
		if got := index.Moves() != before; got != step.moves {
			t.Errorf("after %s: counted as a move is %t", step.what, got)
		}
	}
}
