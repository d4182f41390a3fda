#!/bin/sh
# Stops the service on removal, and not on an upgrade. The cluster is left as it is.
set -e
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	case $1 in
	# dpkg's removal keeps the settings until a purge, and being enabled is one.
	remove) systemctl stop keelson.service || true ;;
	# rpm has no purge.
	0) systemctl disable --now keelson.service || true ;;
	esac
fi
