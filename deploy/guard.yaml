# Generated from deploy/chart by "make manifests".
---
# The guard, for a controller that runs with --guard-listen=:9443 in pods
# labelled app=winddown-controller. It fills in the Secret, the caBundle and the path.
apiVersion: v1
kind: Secret
metadata: {name: winddown-guard, namespace: "kube-system"}
---
apiVersion: v1
kind: Service
metadata: {name: winddown-guard, namespace: "kube-system"}
spec:
  selector: {app: winddown-controller}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: winddown-guard}
webhooks:
  - name: guard.winddown.dev
    clientConfig:
      service: {name: winddown-guard, namespace: "kube-system"}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # A guard that is down must not stop a delete.
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    # An eviction does not show its pod, so each is reviewed.
    matchConditions:
      # A node's shutdown does itself what the guard would, and must not depend on it.
      - name: not-by-a-shutdown
        expression: >-
          !("system:nodes" in request.userInfo.groups) &&
          request.userInfo.username != "system:serviceaccount:kube-system:winddown" &&
          (request.operation == "DELETE" ||
          !has(object.metadata.annotations) || !("winddown.dev/shutting-down" in object.metadata.annotations))
      - name: has-a-handover
        expression: >-
          request.operation != "DELETE" ||
          (has(oldObject.metadata.annotations) && "winddown.dev/handover" in oldObject.metadata.annotations)
