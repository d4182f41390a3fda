package chart

import "keelson.io/keelson/source/chart/internal/shelf"

// Shelf is the former name of Catalog.
//
// Deprecated: Use Catalog.
func (s *Store) Shelf() *shelf.Shelf { return &shelf.Shelf{Catalog: s.catalog} }
