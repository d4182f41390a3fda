#!/usr/bin/env bash
# Builds the guest's Debian system, once, and prints the folder that holds its
# disk, kernel and initrd. It installs QEMU and debootstrap if they are missing.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

packages=(
	linux-image-cloud-amd64 initramfs-tools e2fsprogs kmod udev systemd systemd-sysv dbus qemu-guest-agent
	containerd runc containernetworking-plugins iproute2 iptables conntrack
	busybox-static ca-certificates curl git procps sudo
)

build() {
	local out=$1 root=$1/root
	mkdir -p "$root/etc/initramfs-tools/conf.d"
	# Under emulation, an initrd with every driver is slow to unpack.
	echo MODULES=list >"$root/etc/initramfs-tools/conf.d/guest"
	debootstrap --arch=amd64 --variant=minbase --include="$(IFS=,; echo "${packages[*]}")" trixie "$root" "${DEBIAN_MIRROR:-}"
	printf '%s\n' virtio_pci virtio_blk ext4 >>"$root/etc/initramfs-tools/modules"
	chroot "$root" update-initramfs -u
	cp "$root"/boot/vmlinuz-* "$out/kernel"
	cp "$root"/boot/initrd.img-* "$out/initrd"

	echo node >"$root/etc/hostname"
	echo '127.0.0.1 localhost node' >"$root/etc/hosts"
	: >"$root/etc/resolv.conf"
	printf '%s\n' '/dev/vda / ext4 defaults 0 1' '/dev/vdb /mnt ext4 ro 0 0' >"$root/etc/fstab"
	# The set-up starts containerd, once it has a config. Timers only cost time.
	rm -f "$root/etc/systemd/system/multi-user.target.wants/containerd.service" "$root"/etc/systemd/system/timers.target.wants/*
	rm -f "$root"/var/cache/apt/archives/*.deb
	mkfs.ext4 -q -E lazy_itable_init=0 -d "$root" "$out/disk" 6G
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env=DEBIAN_MIRROR "$@"; fi
}

if [ "${1:-}" = build ]; then
	build "$2"
	exit
fi

missing=()
# Each entry is a program and the Debian package that has it.
for entry in qemu-system-x86_64:qemu-system-x86 qemu-img:qemu-utils debootstrap:debootstrap mkfs.ext4:e2fsprogs; do
	command -v "${entry%:*}" >/dev/null || missing+=("${entry#*:}")
done
if [ ${#missing[@]} -gt 0 ]; then
	echo "installing for the guest: ${missing[*]}" >&2
	as_root apt-get update -qq >&2
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" debian-archive-keyring >&2
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/keelson/guest
built=$cache/debian-$(declare -p packages | cat - <(declare -f build) | sha256sum | cut -c1-12)
if [ ! -d "$built" ]; then
	echo "building the guest's Debian system, once; this takes a few minutes" >&2
	# The result is made aside, so that an interrupted build is never taken for whole.
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/partial.XXXXXX")
	trap 'as_root rm -rf --one-file-system "$work"' EXIT
	# What debootstrap mounts stays in a namespace of its own.
	as_root unshare --mount "$0" build "$work" >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2 && exit 1; }
	mkdir "$work/out"
	as_root chown "$(id -u)" "$work"/{disk,kernel,initrd}
	mv "$work"/{disk,kernel,initrd} "$work/out"
	mv "$work/out" "$built"
fi
echo "$built"
