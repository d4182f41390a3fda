package git

import "keelson.io/keelson/source/tree"

// Tree lists the commit's files under the source's Path, for a tree.Fleet.
func (c *Commit) Tree() (tree.Tree, error) {
	var r reader
	err := r.list(c)
	return r.listed, c.source.describe(err)
}
