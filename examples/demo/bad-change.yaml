# The same ConfigMap with a typo in the log level, on which the simulated app crashes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  log-level: wran
  cache.conf: |
    maxmemory 64mb
