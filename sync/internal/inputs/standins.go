package inputs

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
)

// hiddenAsValues reads a values file that is only a stand-in as a map with the stand-in for its one key.
type hiddenAsValues struct{ Reader }

func (h hiddenAsValues) Read(ctx context.Context, r kube.Resource, key kube.Key) (Data, error) {
	data, err := h.Reader.Read(ctx, r, key)
	for name, text := range data {
		if snapshot.IsStandIn(string(text)) {
			data[name] = fmt.Appendf(nil, "{%q: %[1]q}", text)
		}
	}
	return data, err
}

// hiddenAsAbsent keeps stand-ins from being sent to a repository as credentials.
type hiddenAsAbsent struct{ Reader }

func (h hiddenAsAbsent) Read(ctx context.Context, r kube.Resource, key kube.Key) (Data, error) {
	data, err := h.Reader.Read(ctx, r, key)
	for _, text := range data {
		if snapshot.IsStandIn(string(text)) {
			return nil, err
		}
	}
	return data, err
}

// withoutHidden takes the keys that are stand-ins out of merged values, and reports whether there were any.
func withoutHidden(values []byte) (rest []byte, hidden bool, err error) {
	var top map[string]json.RawMessage
	if err := json.Unmarshal(values, &top); err != nil {
		return nil, false, err
	}
	count := len(top)
	maps.DeleteFunc(top, func(key string, _ json.RawMessage) bool { return snapshot.IsStandIn(key) })
	if len(top) == count {
		return values, false, nil
	}
	rest, err = json.Marshal(top)
	return rest, true, err
}
