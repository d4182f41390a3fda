package object

// Polite is the former name of NoForce.
//
// Deprecated: Use NoForce.
const Polite = NoForce
