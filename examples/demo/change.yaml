# The same ConfigMap with one key changed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  log-level: debug
  batch-size: '100'
  cache.conf: |
    maxmemory 64mb
