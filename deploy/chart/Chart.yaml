apiVersion: v2
name: winddown
description: Predicts how the kubelet will stop a pod or a node, and can shut a node down in order
home: https://github.com/winddown-dev/winddown
version: 0.1.0
appVersion: dev
# From 1.30 a token names its node, and an admission policy can go by that.
kubeVersion: ">=1.30.0-0"
