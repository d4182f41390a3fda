#!/bin/sh
# Installs bin/keelson and its unit where the package would, below DESTDIR if that is set.
set -eu
cd "$(dirname "$0")/../.."
root=${DESTDIR:-}

install -D -m 0755 bin/keelson "$root/usr/bin/keelson"
install -D -m 0644 deploy/systemd/keelson.service "$root/usr/lib/systemd/system/keelson.service"
install -d "$root/etc/keelson/config.yaml.d" "$root/etc/keelson/static/charts"
# Manifests hold Secrets.
[ -d "$root/etc/keelson/manifests" ] || install -d -m 0700 "$root/etc/keelson/manifests"
[ -e "$root/etc/keelson/config.yaml" ] || install -m 0644 deploy/package/config.yaml "$root/etc/keelson/config.yaml"
DPKG_ROOT=$root sh deploy/package/postinstall.sh
