# A patch: kustomization.yaml merges it into each Deployment of roles.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-role
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 40  # the api's 5 s preStop, then a drain of up to 25 s
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shadowlane
          image: shadowlane
          ports:
            - {name: http, containerPort: 8400}
          env:
            - name: CLICKHOUSE_PASSWORD
              valueFrom: {secretKeyRef: {name: shadowlane, key: clickhouse-password}}
            - name: SHADOWLANE_VIEWER_TOKEN
              valueFrom: {secretKeyRef: {name: shadowlane, key: viewer-token}}
            - name: SHADOWLANE_CALLER_TOKEN
              valueFrom: {secretKeyRef: {name: shadowlane, key: caller-token}}
            - name: SHADOWLANE_OPERATOR_TOKEN
              valueFrom: {secretKeyRef: {name: shadowlane, key: operator-token}}
          # Not /readyz: a role that is waiting for Kafka or the store gains nothing from a restart.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/shadowlane, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: journal, mountPath: /var/lib/shadowlane}
      volumes:
        - {name: config, configMap: {name: shadowlane}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        - {name: journal, emptyDir: {}}  # the local log bounds its own size, and outlasts a restart of the container
