package object

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestOnlyAnImmutableFieldCountsAsOne(t *testing.T) {
	selector := field.Invalid(field.NewPath("spec", "selector"), "a: b", "field is immutable")
	quoting := field.Invalid(field.NewPath("spec", "x"), "field is immutable", "must be lower case")
	shrinking := field.Forbidden(field.NewPath("spec", "resources"), "field can not be less than previous value")
	for name, row := range map[string]struct {
		causes field.ErrorList
		want   string
	}{
		"a selector":                  {field.ErrorList{selector}, "spec.selector"},
		"beside an invalid value":     {field.ErrorList{selector, field.Invalid(field.NewPath("spec", "replicas"), -1, "must be 0 or more")}, ""},
		"a value that has the phrase": {field.ErrorList{quoting}, ""},
		"a claim that would shrink":   {field.ErrorList{shrinking}, ""},
	} {
		if got := immutableFields(apierrors.NewInvalid(schema.GroupKind{Kind: "Deployment"}, "a", row.causes)); got != row.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
