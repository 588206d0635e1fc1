# Pods on several nodes mount each of these, so both need shared storage such as NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reticent-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reticent-backups
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi
