# For: winddown plan -f examples/node.yaml --trigger node-shutdown --kubelet-config examples/kubelet.yaml
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
shutdownGracePeriod: 30s
shutdownGracePeriodCriticalPods: 10s
