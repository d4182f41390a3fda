// Package shelf keeps the type that the deprecated Store.Shelf returns.
package shelf

import "keelson.io/keelson/source/chart/internal/static"

// Shelf is the former name of static.Catalog.
type Shelf struct{ *static.Catalog }
