# pack.sh sets the variables.
name: keelson
version: ${PACKAGE_VERSION}
version_schema: none
arch: ${ARCH}
section: admin
priority: optional
maintainer: The Keelson project
license: Apache-2.0
description: |-
  Keeps a Kubernetes cluster equal to a directory or a git repository
  Keelson applies manifests, installs the HelmCharts among them, and serves
  chart archives over HTTPS.
recommends: [ca-certificates]
umask: 0o022
rpm:
  buildhost: keelson
  compression: zstd
deb:
  compression: gzip
scripts:
  postinstall: postinstall.sh
  preremove: preremove.sh
  postremove: postremove.sh
contents:
  - {src: "${BINARY}", dst: /usr/bin/keelson, expand: true, file_info: {mode: 0755}}
  - {src: ../systemd/keelson.service, dst: /usr/lib/systemd/system/keelson.service, file_info: {mode: 0644}}
  - {src: config.yaml, dst: /etc/keelson/config.yaml, type: config|noreplace, file_info: {mode: 0644}}
  - {dst: /etc/keelson, type: dir, file_info: {mode: 0755}}
  - {dst: /etc/keelson/config.yaml.d, type: dir, file_info: {mode: 0755}}
  # Manifests hold Secrets.
  - {dst: /etc/keelson/manifests, type: dir, file_info: {mode: 0700}}
  - {dst: /etc/keelson/static, type: dir, file_info: {mode: 0755}}
  - {dst: /etc/keelson/static/charts, type: dir, file_info: {mode: 0755}}
  - {src: "${SHARE}/man/*.1.gz", dst: /usr/share/man/man1/, expand: true, file_info: {mode: 0644}}
  - {src: "${SHARE}/completions/keelson.bash", dst: /usr/share/bash-completion/completions/keelson, expand: true, file_info: {mode: 0644}}
  - {src: "${SHARE}/completions/keelson.fish", dst: /usr/share/fish/vendor_completions.d/keelson.fish, expand: true, file_info: {mode: 0644}}
  - {src: "${SHARE}/completions/_keelson", dst: /usr/share/zsh/vendor-completions/_keelson, expand: true, packager: deb, file_info: {mode: 0644}}
  - {src: "${SHARE}/completions/_keelson", dst: /usr/share/zsh/site-functions/_keelson, expand: true, packager: rpm, file_info: {mode: 0644}}
  - {src: ../../docs, dst: /usr/share/doc/keelson/manual, type: tree}
  - {src: ../../LICENSE, dst: /usr/share/doc/keelson/copyright, file_info: {mode: 0644}}
