apiVersion: knockon.dev/v1alpha1
kind: CertificateTarget
metadata:
  name: edge
spec:
  type: haproxy
  ingressClassName: edge
  gatewayClassName: edge
  service: { namespace: edge, name: haproxy-admin, port: admin }
  haproxy:
    crtList: /usr/local/etc/haproxy/crt-list.txt
    tlsSecret: { namespace: edge, name: haproxy-admin-client }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  namespace: default
spec:
  ingressClassName: edge
  tls:
    - hosts: [shop.example.com]
      secretName: shop-tls
  defaultBackend:
    service: { name: shop, port: { number: 80 } }
