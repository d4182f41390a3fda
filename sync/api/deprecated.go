package api

// Orders is the former name of Spec.
//
// Deprecated: Use Spec.
type Orders = Spec

// Hopeless is the former name of Stalled.
//
// Deprecated: Use Stalled.
func (r *Report) Hopeless() bool { return r.Stalled() }
