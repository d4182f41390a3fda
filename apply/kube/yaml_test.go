package kube

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestEveryCharacterSurvivesYAML(t *testing.T) {
	for _, first := range []rune{0, 0x2000, 0xfe80, 0xff80} {
		for r := first; r < first+0x100; r++ {
			want := `a\` + string(r) + " b"
			text, err := MarshalYAML(want)
			var got string
			if err != nil || yaml.Unmarshal(text, &got) != nil || got != want {
				t.Errorf("%U came back as %q, with the error %v", r, got, err)
			}
		}
	}
}
