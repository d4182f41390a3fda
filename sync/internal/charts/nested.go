package charts

func setNested[K, L comparable, V any](index map[K]map[L]V, outer K, inner L, value V) {
	if index[outer] == nil {
		index[outer] = map[L]V{}
	}
	index[outer][inner] = value
}

// removeNested also drops an inner map that it has emptied.
func removeNested[K, L comparable, V any](index map[K]map[L]V, outer K, inner L) {
	delete(index[outer], inner)
	if len(index[outer]) == 0 {
		delete(index, outer)
	}
}
