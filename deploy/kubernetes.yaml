apiVersion: v1
kind: ConfigMap
metadata:
  name: edmstream
data:
  edmstream.toml: |
    sources = ["mqtt://mosquitto:1883/plant/#"]
    sinks = ["mqtt://mosquitto:1883/edmstream/{stream}"]
    workers = 2
---
apiVersion: v1
kind: Service
metadata:
  name: edmstream
  labels: {app.kubernetes.io/name: edmstream}
spec:
  clusterIP: None
  # Metrics matter most when the service is not ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: edmstream}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: edmstream
spec:
  serviceName: edmstream
  # A second replica would get every reading too. To grow, add workers, or another set with other topics.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: edmstream}
  template:
    metadata:
      labels: {app.kubernetes.io/name: edmstream}
    spec:
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: edmstream
          image: edmstream:0.1.0 # build deploy/Dockerfile, and push it to your registry
          ports:
            - {name: metrics, containerPort: 9464}
          envFrom:
            - secretRef: {name: edmstream, optional: true}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 12Gi}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/edmstream, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: edmstream}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
