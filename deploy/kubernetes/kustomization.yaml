# See docs/deployment.md. Kafka, ClickHouse and the Secret `shadowlane` are yours to provide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [roles.yaml, service.yaml, disruption-budget.yaml]
patches:
  - {path: pod.yaml, target: {kind: Deployment}}
labels:
  - pairs: {app.kubernetes.io/name: shadowlane}
    includeSelectors: true
images:
  - {name: shadowlane, newName: shadowlane, newTag: 0.1.0}  # newName is where you pushed it
# The ConfigMap's name ends in a hash of the file, so a change to it replaces the pods.
configMapGenerator:
  - {name: shadowlane, files: [shadowlane.yaml]}
