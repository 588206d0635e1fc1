# Each run adds a dated folder to the volume reticent-backups. The last 30 sound ones are kept,
# or as many as RETICENT_KEEP_BACKUPS says in kustomization.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: reticent-backup
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:  # status 3 saved a backup that is not sound, and a retry would only add another
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [3]}}]
      activeDeadlineSeconds: 14400  # a run that hangs must not hold up the next night's
      template:
        metadata:
          labels:
            app.kubernetes.io/name: reticent-backup
        spec:
          restartPolicy: Never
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
            - name: backup
              image: reticent
              command: [reticent, backup, /backups]
              resources:
                requests:
                  cpu: 250m
                  memory: 512Mi
                limits:
                  memory: 2Gi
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
                - name: backups
                  mountPath: /backups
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
