apiVersion: knockon.dev/v1alpha1
kind: ProxyClass
metadata:
  name: small
spec:
  statefulSet:
    pod:
      nodeSelector:
        kubernetes.io/os: linux
      tailscaleContainer:
        resources:
          requests: { cpu: 10m, memory: 32Mi }
---
apiVersion: knockon.dev/v1alpha1
kind: ProxyGroup
metadata:
  name: shop
spec:
  type: ingress
  proxyClass: small
  controlServer:
    type: headscale
    url: https://headscale.example.com
    credentialsSecret: headscale
  ingress:
    - port: 80
      forwardTo: web.shop.svc:8080
