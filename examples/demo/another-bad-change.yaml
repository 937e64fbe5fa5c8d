# Another typo, which the simulated check finds.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  log-level: eror
  cache.conf: |
    maxmemory 64mb
