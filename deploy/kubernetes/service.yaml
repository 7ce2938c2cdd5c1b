apiVersion: v1
kind: Service
metadata:
  name: shadowlane
spec:
  selector: {app.kubernetes.io/component: api}
  sessionAffinity: ClientIP  # a retry must reach the process that remembers the first answer
  ports:
    - {name: http, port: 8400, targetPort: http}
