#!/usr/bin/env bash
# Fails if an exported package has changed incompatibly since a commit in releases.txt.
#
#   api.sh APIDIFF
set -euo pipefail
cd "$(dirname "$0")/../.."
apidiff=$1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$apidiff" -m -w "$work/api" "$(go list -m)"

# The names in exposed.txt have internal types, which may move. Their fields and
# methods are checked by compiling cmd/internal/compat.
sed 's/.*/- &: changed from /' deploy/compat/exposed.txt >"$work/moves"
status=0
if ! go build ./cmd/internal/compat; then
	echo "an internal type that an exported name exposes has changed incompatibly; keep its fields and methods"
	status=1
fi

for commit in $(<deploy/compat/releases.txt); do
	released=$(deploy/compat/release.sh api "$commit" "$apidiff")
	# apidiff exits with 0 whatever it finds, and names each internal package on stderr.
	if ! "$apidiff" -m -incompatible "$released" "$work/api" >"$work/changes" 2>"$work/log"; then
		cat "$work/log" >&2
		exit 2
	fi
	if grep --invert-match --fixed-strings --file "$work/moves" "$work/changes"; then
		printf 'these changes are incompatible with %.7s; ' "$commit"
		echo "keep each released name and signature, and mark it '// Deprecated:' if it has a successor"
		status=1
	else
		printf 'no incompatible change in exported packages since %.7s\n' "$commit"
	fi
done
exit $status
