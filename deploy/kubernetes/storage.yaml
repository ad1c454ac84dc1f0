# Holds the checkpoint, and with it every peer's log. The driver and all executors write here.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: peerloom
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi
