package object

import (
	"errors"
	"testing"
)

func TestAValueOfTheWrongTypeIsNeverQuoted(t *testing.T) {
	const hidden = "got a value of another type"
	for said, want := range map[string]string{
		`.data.a: got &value.valueUnstructured{Value:map[string]interface {}{"password":"hunter22"}}`: ".data.a: " + hidden,
		".a: got &value.valueUnstructured{Value:1}\n.b: is not declared":                              ".a: " + hidden + "\n.b: is not declared",
		".spec: got &{map[key:one}\ntwo]}":                                                            ".spec: " + hidden,
	} {
		if got := withoutSecrets(&Wanted{Ref: Ref{Kind: "ConfigMap"}}, errors.New(said)).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
