apiVersion: knockon.dev/v1alpha1
kind: ProxyGroup
metadata:
  name: office
spec:
  type: egress
  replicas: 2
  controlServer:
    credentialsSecret: tailscale
  egress:
    - name: db
      fqdn: db.example.ts.net
      ports:
        - port: 5432
