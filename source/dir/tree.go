package dir

import (
	"context"
	"sync/atomic"

	"keelson.io/keelson/source/tree"
)

// Tree lists the directory as it is now, for a tree.Fleet. A file that then changes can't be read.
func (s *Source) Tree(ctx context.Context) (tree.Tree, error) {
	if err := s.tracker.lock(ctx); err != nil {
		return tree.Tree{}, err
	}
	defer s.tracker.unlock()
	listed, err := s.tracker.refresh(ctx)
	if err != nil {
		return tree.Tree{}, err
	}
	return s.treeOf(ctx, listed, new(atomic.Bool)), nil
}
