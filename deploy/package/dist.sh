#!/bin/sh
# Writes dist/ for the PLATFORMS, from the top of the checkout. The same commit
# and Go version give the same bytes.
set -eu
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 946684800)}
export VERSION SOURCE_DATE_EPOCH

rm -rf dist
go run ./cmd/internal/manual share dist "$VERSION"
for platform in $PLATFORMS; do
	os=${platform%/*} arch=${platform#*/}
	binary=dist/keelson-$os-$arch
	echo "building $binary"
	CGO_ENABLED=0 GOOS=$os GOARCH=${arch%v7} GOARM=7 \
		go build -tags "$BUILD_TAGS" -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$VERSION" -o "$binary" ./cmd/keelson
	if [ "$os" = linux ]; then
		deploy/package/pack.sh "$binary" "$(echo "$arch" | sed s/armv7/arm7/)" dist dist deb rpm
	fi
done

cd dist
checksum="sha256sum"
command -v sha256sum >/dev/null || checksum="shasum -a 256"
find keelson* man completions -type f | LC_ALL=C sort | xargs $checksum >SHA256SUMS
