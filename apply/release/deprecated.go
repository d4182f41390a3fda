package release

// Leave is the former name of NoOp.
//
// Deprecated: Use NoOp.
const Leave = NoOp

// Stay is the former name of Stalled.
//
// Deprecated: Use Stalled.
const Stay = Stalled

// Ground is the former name of PreflightCache.
//
// Deprecated: Use PreflightCache.
type Ground = PreflightCache

// IsPassing is the former name of IsTransient.
//
// Deprecated: Use IsTransient.
func IsPassing(err error) bool { return IsTransient(err) }
