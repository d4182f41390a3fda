package api

import "strings"

// RootOf gives the folder of the repository that a git source's location names after "//", or "".
func RootOf(location string) string {
	_, root, _ := strings.Cut(strings.Replace(location, "://", ":", 1), "//")
	return strings.Trim(root, "/")
}
