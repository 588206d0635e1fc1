# Pods on several nodes mount each of these, so all need shared storage such as NFS.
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
# The site's secrets, which seal the models' digests. The tools make one on first use.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reticent-secrets
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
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
