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

status=0
for commit in $(<deploy/compat/releases.txt); do
	released=$(deploy/compat/release.sh api "$commit" "$apidiff")
	# apidiff exits with 0 whatever it finds, and names each internal package on stderr.
	if ! changes=$("$apidiff" -m -incompatible "$released" "$work/api" 2>"$work/log"); then
		cat "$work/log" >&2
		exit 2
	fi
	if [ -n "$changes" ]; then
		printf 'incompatible changes since %.7s:\n%s\n' "$commit" "$changes"
		echo "keep each released name and signature, and mark it '// Deprecated:' if it has a successor"
		status=1
	else
		printf 'no incompatible change in exported packages since %.7s\n' "$commit"
	fi
done
exit $status
