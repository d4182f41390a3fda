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

// ownVersion falls back on what "go install" and "go build" record.
func ownVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "dev")
	}
	return cmp.Or(version, "dev")
}

func main() {
	switch {
	case render.IsChild():
		os.Exit(render.ServeChild())
	case kube.IsPluginRunner():
		os.Exit(kube.RunPlugin())
	}
	os.Exit(cli.Main(ownVersion(), os.Args[1:]))
}
