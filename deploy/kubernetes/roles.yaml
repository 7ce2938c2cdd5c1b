# What differs between the roles. pod.yaml has the rest.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadowlane-mirror
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: mirror}
  template:
    metadata:
      labels: {app.kubernetes.io/component: mirror}
    spec:
      containers:
        - name: shadowlane
          args: [run, --role, mirror, --listen, "0.0.0.0:8400"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadowlane-monitor
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/component: monitor}
    spec:
      containers:
        - name: shadowlane
          args: [run, --role, monitor, --listen, "0.0.0.0:8400"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadowlane-sink
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: sink}
  template:
    metadata:
      labels: {app.kubernetes.io/component: sink}
    spec:
      containers:
        - name: shadowlane
          args: [run, --role, sink, --listen, "0.0.0.0:8400"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadowlane-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      containers:
        - name: shadowlane
          args: [run, --role, api, --listen, "0.0.0.0:8400"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          lifecycle:
            preStop:  # keeps answering until the Service has stopped sending requests here
              exec: {command: [sleep, "5"]}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: api}
