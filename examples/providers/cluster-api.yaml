apiVersion: v1
kind: Namespace
metadata:
  name: capi-system
---
apiVersion: v1
kind: Secret
metadata:
  name: capi-variables
  namespace: capi-system
stringData:
  EXP_MACHINE_POOL: 'true'
---
apiVersion: knockon.dev/v1alpha1
kind: CoreProvider
metadata:
  name: cluster-api
  namespace: capi-system
spec:
  version: v1.11.0
  configSecret:
    name: capi-variables
---
apiVersion: knockon.dev/v1alpha1
kind: BootstrapProvider
metadata:
  name: kubeadm
  namespace: capi-system
spec:
  version: v1.11.0
  configSecret:
    name: capi-variables
  manager:
    verbosity: 2
