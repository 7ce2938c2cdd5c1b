apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shadowlane-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: api}
