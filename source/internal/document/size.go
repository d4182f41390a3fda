package document

import "unicode/utf8"

// Size is what a value comes to with its aliases expanded.
type Size struct {
	// Values counts lists and maps too, but not keys.
	Values int
	// Bytes is the length of the canonical JSON, less most of its punctuation.
	Bytes int
}

// Plus gives the size of two values together.
func (s Size) Plus(other Size) Size { return Size{s.Values + other.Values, s.Bytes + other.Bytes} }

// Size measures a value without writing it out. It accepts a nil receiver.
func (v *Value) Size() Size {
	if v == nil {
		return Size{}
	}
	size := Size{Values: 1, Bytes: escapedLength(v.Text) + len(",")}
	for i := range v.Children {
		size = size.Plus(v.Children[i].Size())
		size.Bytes += escapedLength(v.Children[i].Key)
	}
	return size
}

// escapedLength goes piece by piece, since escapes can make a text six times as long.
func escapedLength(text string) (length int) {
	const piece = 128
	var scratch [6*piece + len(`""`)]byte
	for text != "" {
		end := min(len(text), piece)
		for end < len(text) && end > piece-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		length += len(appendString(scratch[:0], text[:end])) - len(`""`)
		text = text[end:]
	}
	return length
}
