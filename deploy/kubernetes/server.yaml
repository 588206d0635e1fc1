apiVersion: apps/v1
kind: Deployment
metadata:
  name: reticent
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: reticent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reticent
    spec:
      terminationGracePeriodSeconds: 70  # the pause below, and 60 s for requests in progress
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: reticent
      automountServiceAccountToken: false
      # Or Kubernetes would set RETICENT_PORT to the address of the service `reticent`.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch  # or each mount would open the files to the group
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: reticent
          image: reticent
          command: [reticent, serve]
          ports:
            - name: http
              containerPort: 8000
          # Ten minutes, since a new release may have to migrate the records before it listens.
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          # Not /health/ready: restarting a replica does not mend the database.
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          lifecycle:
            preStop:  # keep answering until the service has stopped sending requests here
              exec:
                command: [sleep, "5"]
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              memory: 3Gi  # for each worker, with its helpers
          envFrom:
            - configMapRef:
                name: reticent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: secrets
              mountPath: /secrets
              readOnly: true
            - name: config
              mountPath: /config
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: reticent-models
        - name: secrets
          persistentVolumeClaim:
            claimName: reticent-secrets
        - name: config
          secret:
            secretName: reticent
            defaultMode: 288  # 0440
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: reticent
spec:
  selector:
    app.kubernetes.io/name: reticent
  ports:
    - name: http
      port: 8000
      targetPort: http
---
# For Prometheus, which must also reach a replica that is not ready, to learn why.
apiVersion: v1
kind: Service
metadata:
  name: reticent-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: reticent
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reticent
spec:
  maxUnavailable: 1
  # While the database is down no replica is ready, which must not keep a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: reticent
