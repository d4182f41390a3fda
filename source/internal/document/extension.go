package document

import (
	"path"
	"strings"
)

// HasExtension reports whether a file is named as YAML or JSON, in any case.
func HasExtension(name string) bool {
	extension := path.Ext(name)
	return strings.EqualFold(extension, ".yaml") || strings.EqualFold(extension, ".yml") || strings.EqualFold(extension, ".json")
}
