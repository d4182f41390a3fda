apiVersion: v2
name: keelson
description: Keeps this cluster equal to a git repository
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.25.0-0"
