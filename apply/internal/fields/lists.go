package fields

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// listKeys names the fields that tell a list's items apart. With none, an item is its own key.
type listKeys []string

// listKeys says whether the list merges item by item, and by which keys. The
// server's record comes first, as only that knows a port's protocol for a key.
func (p place) listKeys() (keys listKeys, merges bool) {
	steps, isSet := p.claims().listKeys()
	for _, key := range steps {
		keys = append(keys, slices.Collect(maps.Keys(key))...)
	}
	if len(keys) > 0 || isSet {
		slices.Sort(keys)
		return slices.Compact(keys), true
	}
	if name := p.list.GetPatchMergeKey(); name == "port" || name == "containerPort" {
		keys = listKeys{name, "protocol"}
	} else if name != "" {
		keys = listKeys{name}
	}
	return keys, slices.Contains(p.list.GetPatchStrategies(), "merge")
}

// of gives an item's identity.
func (keys listKeys) of(item any) string {
	fields, isMap := item.(map[string]any)
	if !isMap || len(keys) == 0 {
		return fmt.Sprint(item)
	}
	parts := make([]string, len(keys))
	for i, name := range keys {
		if value := keyField(fields, name); value != nil {
			parts[i] = fmt.Sprint(value)
		}
	}
	return strings.Join(parts, "/")
}

// keyField is one field of an item's key, or its default.
func keyField(item map[string]any, name string) any {
	if name == "protocol" && (item[name] == nil || item[name] == "") {
		return "TCP"
	}
	return item[name]
}

func (keys listKeys) group(items []any) map[string][]any {
	groups := map[string][]any{}
	for _, item := range items {
		id := keys.of(item)
		groups[id] = append(groups[id], item)
	}
	return groups
}

// byItem sorts the claims on a list by the identity of their items.
func (keys listKeys) byItem(cs claims) map[string]claims {
	sorted := map[string]claims{}
	for _, c := range cs {
		for step, below := range c.fields {
			var key any
			if _, text, _ := strings.Cut(step, ":"); decodeExactly(text, &key) == nil {
				id := keys.of(key)
				sorted[id] = append(sorted[id], claim{manager: c.manager, subresource: c.subresource, fields: below, applied: c.applied})
			}
		}
	}
	return sorted
}

func decodeExactly(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// items merges a list by its keys. The wanted items come in their own order, and
// each of the others stays before the wanted item that it came before.
func (m *merging) items(p place, keys listKeys, live, wanted []any) []any {
	previous, _ := p.previous.([]any)
	liveItems, wantedItems, previousItems := keys.group(live), keys.group(wanted), keys.group(previous)
	ours, others := keys.byItem(p.ours), keys.byItem(p.others)
	at := func(id string) place {
		item := place{path: p.path + "[" + id + "]", ours: ours[id], others: others[id], schema: p.schema}
		if found := previousItems[id]; len(found) > 0 {
			item.previous = found[0]
		}
		return item
	}

	before := map[string][]any{}
	var foreign []any
	for _, item := range live {
		id := keys.of(item)
		if len(wantedItems[id]) > 0 {
			before[id], foreign = append(before[id], foreign...), nil
		} else if !m.dropItem(at(id), item) {
			foreign = append(foreign, item)
		}
	}
	merged := []any{}
	for _, item := range wanted {
		id := keys.of(item)
		merged = append(merged, before[id]...)
		delete(before, id)
		// Items that share a key can't be paired, so the manifest's stand as they are.
		if len(wantedItems[id]) == 1 && len(liveItems[id]) == 1 {
			item = m.stated(at(id), liveItems[id][0], item)
		}
		merged = append(merged, item)
	}
	return append(merged, foreign...)
}

// dropItem says whether an item that the manifest doesn't state goes. Whoever added an item
// holds it; to have changed one of its fields is not enough.
func (m *merging) dropItem(p place, item any) bool {
	isPartial := func(c claim) bool { return !c.fields.holdsItself() }
	p.ours, p.others = slices.DeleteFunc(slices.Clone(p.ours), isPartial), slices.DeleteFunc(slices.Clone(p.others), isPartial)
	return (len(p.ours) > 0 || p.previous != nil) && m.drop(p, item)
}
