// Keelson keeps a Kubernetes cluster equal to a directory of manifests or a
// git repository.
package main

import (
	"cmp"
	"os"
	"runtime/debug"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/cmd/internal/cli"
	"keelson.io/keelson/source/chart/render"
)

// version is set by the linker.
var version string

// ownVersion falls back on what "go install" and "go build" record. The info may be nil.
func ownVersion(linked string, info *debug.BuildInfo) string {
	if info == nil || info.Main.Version == "(devel)" {
		return cmp.Or(linked, "dev")
	}
	return cmp.Or(linked, info.Main.Version, "dev")
}

func main() {
	switch {
	case render.IsChild():
		os.Exit(render.ServeChild())
	case kube.IsPluginRunner():
		os.Exit(kube.RunPlugin())
	}
	info, _ := debug.ReadBuildInfo()
	os.Exit(cli.Main(ownVersion(version, info), os.Args[1:]))
}
