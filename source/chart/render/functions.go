package render

import (
	"strings"
	_ "unsafe" // For go:linkname.

	"github.com/BurntSushi/toml"
	_ "github.com/Masterminds/sprig/v3" // Its table must be filled before ours is added.
	"sigs.k8s.io/yaml"
)

// sprigFunctions is the table that Helm 3's engine starts from. The engine has no
// option for more functions, and a change of the templates' text would miss what tpl runs.
//
//go:linkname sprigFunctions github.com/Masterminds/sprig/v3.genericMap
var sprigFunctions map[string]any

// addHelm4Functions gives templates the functions that Helm 4 has and Helm 3 lacks.
func addHelm4Functions() {
	sprigFunctions["mustToYaml"] = func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(text), "\n"), err
	}
	sprigFunctions["mustToToml"] = func(value any) (string, error) {
		text, err := toml.Marshal(value)
		return string(text), err
	}
}
