apiVersion: v1
kind: Secret
metadata:
  name: shop-values
  namespace: knockon
  labels: { knockon.dev/export: 'true' }
stringData:
  values.yaml: |
    database: { password: change-me }
---
apiVersion: knockon.dev/v1alpha1
kind: FleetRegistration
metadata:
  name: shop
spec:
  targetNamespace: shop
  manifests:
    - helm:
        repository: oci://registry.example.com/charts
        chart: shop
        version: 1.2.3
        values: { region: '${REGION}' }
        valuesFrom: [{ secret: shop-values }]
  rollout: { onFailure: rollback }
