#!/usr/bin/env bash
# Builds what the guest installs, for linux/amd64: packages.sh DIR, from the top of the checkout.
# DIR gets keelson.deb and keelson-image.tar of this checkout, and released.deb of the oldest release.
set -euo pipefail
out=$1
# The helper programs then share the static binary's compiled packages.
export CGO_ENABLED=0
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export VERSION SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
make --no-print-directory image IMAGE=keelson.io/keelson:dev IMAGE_ARCHES=amd64 IMAGE_FLAGS=
go run ./cmd/internal/manual share "$work" "$VERSION"
deploy/package/pack.sh bin/image/keelson-amd64 amd64 "$work" "$work" deb
released=$(deploy/compat/release.sh deb "$(head -1 deploy/compat/releases.txt)")

mkdir -p "$out"
cp "$work"/*.deb "$out/keelson.deb"
cp bin/keelson-image.tar "$out/"
cp "$released" "$out/released.deb"
