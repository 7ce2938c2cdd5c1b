apiVersion: v1
kind: Service
metadata:
  name: shadowlane
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8400, targetPort: http}
