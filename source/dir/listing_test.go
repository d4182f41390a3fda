package dir

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestAWatchedListingEqualsOneFromScratch(t *testing.T) {
	s, random := newFixture(t), rand.New(rand.NewPCG(1, 0))
	s.write("m/a/first.yaml", "first")
	s.run(s.source.Watch)
	for step := range 100 {
		for range 1 + random.IntN(3) {
			name := "m/" + []string{"a.yaml", "a/b.yaml", "a-b.yaml", "z.yaml"}[random.IntN(4)]
			s.write(name, fmt.Sprint("v", step))
			if random.IntN(4) == 0 {
				s.remove(name)
			}
		}
		fresh := &fixture{TB: t, source: New(Options{Path: s.path("m")})}
		s.expect(fresh.listing())
	}
}
