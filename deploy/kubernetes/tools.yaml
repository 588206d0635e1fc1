# A place to run the commands that write models. Scale it to 1 when you need it, and back to 0.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reticent-tools
spec:
  replicas: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: reticent-tools
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reticent-tools
    spec:
      terminationGracePeriodSeconds: 1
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
        - name: tools
          image: reticent
          command: [sleep, infinity]
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              memory: 4Gi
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
            - name: backups
              mountPath: /backups
            - name: secrets
              mountPath: /secrets
            - name: config
              mountPath: /config
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: reticent-models
        - name: backups
          persistentVolumeClaim:
            claimName: reticent-backups
        - name: secrets
          persistentVolumeClaim:
            claimName: reticent-secrets
        - name: config
          secret:
            secretName: reticent
            defaultMode: 288  # 0440
        - name: tmp
          emptyDir: {}
