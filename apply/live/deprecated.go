package live

import "keelson.io/keelson/apply/object"

// Usurped is the former name of OwnedByOther.
//
// Deprecated: Use OwnedByOther.
func (t *Tracker) Usurped(owner object.Owner, ref object.Ref) bool { return t.OwnedByOther(owner, ref) }
