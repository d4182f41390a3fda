package engine

// Pulse is the former name of Liveness.
//
// Deprecated: Use Liveness.
type Pulse = Liveness

// Pulse is the former name of Liveness.
//
// Deprecated: Use Liveness.
func (e *Engine) Pulse() Liveness { return e.Liveness() }
