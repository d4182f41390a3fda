apiVersion: v2
name: hello
description: A ConfigMap with a greeting
version: 0.1.0
