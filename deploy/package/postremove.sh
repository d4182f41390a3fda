#!/bin/sh
# A purge disables the unit, and deletes no data: manifests may be kept anywhere.
set -e
if [ "$1" = purge ]; then
	rm -f "${DPKG_ROOT:-}"/etc/systemd/system/*.wants/keelson.service
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
