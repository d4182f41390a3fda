package main

import (
	"fmt"
	"slices"
	"time"
)

// series is one figure from each round.
type series []float64

func (s *series) add(d time.Duration) { *s = append(*s, d.Seconds()) }

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) seconds() string {
	if m := s.median(); m < 1 {
		return fmt.Sprintf("%.0f ms", m*1000)
	}
	return fmt.Sprintf("%.1f s", s.median())
}

// over divides round by round, as both ran under the same conditions.
func (s series) over(other series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

// times gives the median and the spread: the range, or of many rounds the middle half.
func (s series) times() string {
	sorted := slices.Sorted(slices.Values(s))
	if len(s) >= 10 {
		sorted = sorted[len(s)/4 : len(s)-len(s)/4]
	}
	return fmt.Sprintf("%.2f× (%.2f–%.2f)", s.median(), sorted[0], sorted[len(sorted)-1])
}

func row(work, goal string, met bool, format string, args ...any) {
	fmt.Printf("| %s | %s | %s | %s |\n", work, goal, fmt.Sprintf(format, args...), map[bool]string{true: "yes", false: "no"}[met])
}

func fasterRow(work, peer string, goal float64, ours, theirs series) {
	if len(theirs) > 0 {
		ratio := theirs.over(ours)
		row(work, fmt.Sprintf("%g× faster than %s", goal, peer), ratio.median() >= goal,
			"%s: %s against %s", ratio.times(), ours.seconds(), theirs.seconds())
	}
}

func withinRow(work, peer string, goal float64, ours, theirs series) {
	ratio := ours.over(theirs)
	row(work, fmt.Sprintf("within %g× of %s", goal, peer), ratio.median() <= goal,
		"%s: %s against %s", ratio.times(), ours.seconds(), theirs.seconds())
}

const megabyte = 1e6
