package kube

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAListUndoesOnlyTheWritesThatItHasSeen(t *testing.T) {
	object := func(name, version string) *Object {
		return &Object{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}
	}
	for name, c := range map[string]struct {
		filled      bool
		listed      []*Object
		listVersion string
		want        []string
	}{
		"a first list that lacks the write":     {listed: []*Object{object("b", "3")}, listVersion: "9", want: []string{"a@10", "b@3"}},
		"a first list with an older version":    {listed: []*Object{object("a", "5")}, listVersion: "9", want: []string{"a@10"}},
		"a first list with a newer version":     {listed: []*Object{object("a", "11")}, listVersion: "11", want: []string{"a@11"}},
		"a first list from after a deletion":    {listVersion: "11"},
		"a later list, from a restored cluster": {filled: true, listed: []*Object{object("a", "5")}, listVersion: "9", want: []string{"a@5"}},
	} {
		t.Run(name, func(t *testing.T) {
			m, _ := NewLazyCache(nil, Selection{}, func(o *Object) (string, bool) { return o.Name + "@" + o.ResourceVersion, true }, nil)
			fill := func(objects []*Object, version string) {
				m.noteAttempt(nil, true)
				var items []any
				for _, o := range objects {
					items = append(items, m.reduce(o))
				}
				if err := (reflectorStore[string]{m: m, onRewind: func() {}}).Replace(items, version); err != nil {
					t.Fatal(err)
				}
			}
			if c.filled {
				fill(nil, "1")
			}
			m.Put(object("a", "10"))
			fill(c.listed, c.listVersion)
			if got := slices.Sorted(slices.Values(m.All())); !slices.Equal(got, c.want) {
				t.Errorf("the cache has %v, want %v", got, c.want)
			}
		})
	}
}
