apiVersion: knockon.dev/v1alpha1
kind: CertificateTarget
metadata:
  name: kong
spec:
  type: kong
  ingressClassName: kong
  addresses: ['https://kong-admin.kong.svc:8444']
  kong:
    tokenSecret: { namespace: kong, name: admin, key: token }
    caSecret: { namespace: kong, name: admin, key: ca.crt }
  caNamespaces: [kong]
  allowedHosts:
    - namespace: default
      hosts: [example.com, '*.example.com']
