apiVersion: knockon.dev/v1alpha1
kind: FleetCluster
metadata:
  name: paris
  labels: { tier: edge }
spec:
  kubeconfigSecret: { name: paris-kubeconfig }
  variables: { REGION: eu-west }
---
apiVersion: v1
kind: Secret
metadata:
  name: shop-db
  namespace: knockon
  labels: { knockon.dev/export: 'true' }
stringData:
  password: change-me
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-manifests
  namespace: knockon
data:
  shop.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata: { name: shop }
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      namespace: shop
      annotations: { knockon.dev/on-change: restart }
    spec:
      selector: { matchLabels: { app: web } }
      template:
        metadata: { labels: { app: web } }
        spec:
          containers:
            - name: web
              image: nginx:1.27
              env: [{ name: REGION, value: "${REGION}" }]
              envFrom: [{ secretRef: { name: shop-db } }]
---
apiVersion: knockon.dev/v1alpha1
kind: FleetRegistration
metadata:
  name: shop
spec:
  clusterSelector:
    matchLabels: { tier: edge }
  manifests:
    - configMap: shop-manifests
  copy:
    - { kind: Secret, name: shop-db, toNamespace: shop }
  rollout:
    maxUnavailable: 1
