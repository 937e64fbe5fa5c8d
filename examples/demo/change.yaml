# The same ConfigMap with one key changed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  log-level: debug
  cache.conf: |
    maxmemory 64mb
