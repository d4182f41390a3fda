package object

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"
)

// withUndecodableField adds the field to the refusal of a value such as the quantity 1GB, as the server names none.
func withUndecodableField(w *Wanted, refusal error) error {
	var tree any
	if !apierrors.IsBadRequest(refusal) || kjson.UnmarshalCaseSensitivePreserveInts(w.JSON, &tree) != nil {
		return refusal
	}
	fails := func(object any) bool {
		typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(w.APIVersion, w.Kind))
		data, _ := json.Marshal(object) // It was decoded from JSON.
		return err == nil && kjson.UnmarshalCaseSensitivePreserveInts(data, typed) != nil
	}
	if !fails(tree) {
		return refusal
	}
	return fmt.Errorf("%w; correct %s", refusal, strings.TrimPrefix(failingPath(tree, fails), "."))
}

// failingPath leads to the deepest part of a failing value that fails with nothing beside it.
func failingPath(value any, fails func(any) bool) string {
	switch v := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			alone := func(field any) bool { return fails(map[string]any{name: field}) }
			if !fails(map[string]any{}) && alone(v[name]) {
				return "." + name + failingPath(v[name], alone)
			}
		}
	case []any:
		alone := func(item any) bool { return fails([]any{item}) }
		if i := slices.IndexFunc(v, alone); i >= 0 && !fails([]any{}) {
			return fmt.Sprintf("[%d]%s", i, failingPath(v[i], alone))
		}
	}
	return ""
}
