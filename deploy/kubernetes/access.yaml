# The driver starts its own executors, and removes what it made when it stops.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: peerloom
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: peerloom
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: peerloom
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: peerloom
subjects:
  - kind: ServiceAccount
    name: peerloom
    namespace: peerloom
