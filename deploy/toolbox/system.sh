#!/usr/bin/env bash
# Installs the system programs that the tests run, if they are missing.
# Usage: system.sh DIR, where DIR/usr/bin is on the tests' PATH.
set -euo pipefail
unpacked=$1

has() { PATH="$PATH:/usr/sbin" command -v "$1" >/dev/null; }

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing=()
# Each entry is a program and the Debian package that has it.
for entry in gcc:gcc git:git curl:curl ssh:openssh-client sshd:openssh-server docker-registry:docker-registry \
	"${KEELSON_TEST_CHROMIUM:-chromium}:chromium" gpg:gnupg unshare:util-linux systemd-analyze:systemd; do
	has "${entry%:*}" || missing+=("${entry##*:}")
done
if [ ${#missing[@]} = 0 ] && has promtool; then
	exit 0
fi
if ! has apt-get; then
	echo "some tests need programs that only apt-get installs here; those tests will fail and name them" >&2
	exit 0
fi

as_root apt-get update -qq
if [ ${#missing[@]} -gt 0 ]; then
	echo "installing for the tests: ${missing[*]}" >&2
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
fi
# Only promtool is taken from its package, as installing that starts a server.
if ! has promtool; then
	mkdir -p "$unpacked"
	cd "$unpacked"
	apt-get download -qq prometheus
	dpkg-deb --extract prometheus_*.deb .
	rm prometheus_*.deb
fi
