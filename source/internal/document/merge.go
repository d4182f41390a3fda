package document

import "iter"

// ReadUnmerged is Read with each "<<" left as a key, as SOPS reads a file. Merged finishes the work.
func ReadUnmerged(text []byte) iter.Seq[Document] { return read(text, false, true) }

// Merged gives a value from ReadUnmerged with its "<<" keys applied.
func (v *Value) Merged() Value {
	out := *v
	var set fieldSet
	for _, child := range v.Children {
		child.Value = child.Merged()
		switch {
		case v.Kind == List:
			set.fields = append(set.fields, child)
		case child.merges:
			c := converter{aliasBudget: new(maxAliasBytes)} // Read has reported the faults.
			c.merge(&set, child, map[string]bool{})
		default:
			set.put(child)
		}
	}
	out.Children = set.fields
	return out
}

// Overlaid gives v with top laid over it as Helm does with values: maps merge, and all else replaces.
func (v *Value) Overlaid(top *Value) Value {
	if !v.Is(Map) || !top.Is(Map) {
		return *top
	}
	var set fieldSet
	for _, child := range v.Children {
		set.put(child)
	}
	for _, child := range top.Children {
		if lower, replaced := set.put(child); replaced {
			child.Value = lower.Overlaid(&child.Value)
			set.put(child)
		}
	}
	return Value{Kind: Map, Children: set.fields}
}
