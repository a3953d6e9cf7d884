# The agents, observing. The folders "enforce" and "controller" can be applied alike.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [observe]
