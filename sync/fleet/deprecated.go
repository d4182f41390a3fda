package fleet

import "keelson.io/keelson/source/git"

// Seat is the former name of LeaderSource.
//
// Deprecated: Use LeaderSource.
type Seat = LeaderSource

// NewSeat is the former name of NewLeaderSource.
//
// Deprecated: Use NewLeaderSource.
func NewSeat(source *git.Source, options Options) (*LeaderSource, error) {
	return NewLeaderSource(source, options)
}
