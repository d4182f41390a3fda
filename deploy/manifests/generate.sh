#!/bin/sh
# Renders the chart as plain manifests: generate.sh HELM FOLDER
set -eu
helm=$1 out=$2 chart=$(dirname "$0")/../chart
render() {
	echo '# Written by `make generate` from deploy/chart. docs/guides/install.md says how to use it.'
	"$helm" template keelson "$chart" --namespace kube-system --kube-version 1.34.0 "$@"
}
render >"$out/keelson.yaml"
render --set bootstrap.enabled=true >"$out/bootstrap.yaml"
