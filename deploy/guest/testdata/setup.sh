#!/bin/bash
# Makes a fresh guest a cluster of one node, with no CNI. It runs in the guest, where this folder is /mnt.
set -euo pipefail

cp --recursive --no-preserve=mode /mnt/root/. /
ln -s /mnt/bin/* /usr/local/bin/
systemctl daemon-reload
systemctl restart systemd-modules-load systemd-sysctl
systemctl enable --now --quiet dummy-network containerd

kubeadm init phase certs all --config /etc/kubernetes/kubeadm.yaml
kubeadm init phase kubeconfig super-admin --config /etc/kubernetes/kubeadm.yaml
kubeadm init phase kubeconfig kubelet --config /etc/kubernetes/kubeadm.yaml
# Keelson finds the kubeconfig where k3s keeps it, with the same loopback address.
mkdir -p /etc/rancher/k3s /root/.kube
sed 's|server: .*|server: https://127.0.0.1:6443|' /etc/kubernetes/super-admin.conf >/etc/rancher/k3s/k3s.yaml
chmod 0600 /etc/rancher/k3s/k3s.yaml
ln -s /etc/rancher/k3s/k3s.yaml /root/.kube/config

# Debian's busybox stands in for the public image, and is every pod's sandbox too.
cd "$(mktemp -d)"
mkdir -p layer/bin
mkdir -m 1777 layer/tmp
cp /usr/bin/busybox layer/bin/
layer/bin/busybox --install layer/bin
tar --create --file layer.tar --directory layer .
cat >config.json <<EOF
{"os": "linux", "architecture": "amd64", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d ' ' -f 1)"]}}
EOF
echo '[{"Config": "config.json", "RepoTags": ["busybox:1.37"], "Layers": ["layer.tar"]}]' >manifest.json
tar --create manifest.json config.json layer.tar | ctr --namespace k8s.io images import -
ctr --namespace k8s.io images import /mnt/packages/keelson-image.tar

git config --global user.name test
git config --global user.email test@localhost
