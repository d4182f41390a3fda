#!/usr/bin/env bash
# Builds something of a released commit from git history, once, and prints its path.
#
#   release.sh binary COMMIT           the commit's keelson
#   release.sh deb COMMIT              its Debian package, for amd64
#   release.sh api COMMIT APIDIFF      its exported API, as that apidiff reads it
set -euo pipefail
cd "$(dirname "$0")/../.."
what=$1 commit=$2

case $what in
binary) name=keelson ;;
deb) name=keelson.deb ;;
# The format of export data belongs to one version of apidiff, which its folder names.
api) name=api-$(basename "$(dirname "$3")") ;;
*) echo "release.sh: can't build '$what'; ask for binary, deb or api" >&2 && exit 2 ;;
esac
cache=${XDG_CACHE_HOME:-$HOME/.cache}/keelson/releases/$commit/$(go env GOVERSION)

if [ ! -e "$cache/$name" ]; then
	if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "the released commit $commit is not in this checkout's history;" \
			"in a shallow clone, run 'git fetch --unshallow'" >&2
		exit 2
	fi
	# The result is made aside, so that an interrupted build is never taken for whole.
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/partial.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	git archive "$commit" | tar -x -C "$work"
	if [ "$what" = binary ]; then
		GOFLAGS="$(go env GOFLAGS) -buildvcs=false" make -C "$work" build VERSION="${commit:0:7}" >&2
		mv "$work/bin/keelson" "$work/$name"
	elif [ "$what" = deb ]; then
		# The package's version holds the commit's time, so later commits are upgrades.
		SOURCE_DATE_EPOCH=$(git log -1 --format=%ct "$commit") GOFLAGS="$(go env GOFLAGS) -buildvcs=false" \
			make -C "$work" dist PLATFORMS=linux/amd64 VERSION="${commit:0:7}" >&2
		mv "$work"/dist/*.deb "$work/$name"
	else
		(cd "$work" && "$3" -m -w "$name" "$(go list -m)")
	fi
	mv "$work/$name" "$cache/$name"
fi
echo "$cache/$name"
