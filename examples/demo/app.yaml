# Three workloads share one ConfigMap. web and worker read log-level, and cache does not.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  log-level: info
  cache.conf: |
    maxmemory 64mb
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    knockon.dev/on-change: restart
    knockon.dev/on-failure: rollback
spec:
  replicas: 2
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: nginx:1.29
          env:
            - name: LOG_LEVEL
              valueFrom:
                configMapKeyRef: { name: shop, key: log-level }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  annotations:
    knockon.dev/on-change: restart
spec:
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, infinity]
          env:
            - name: LOG_LEVEL
              valueFrom:
                configMapKeyRef: { name: shop, key: log-level }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
  annotations:
    knockon.dev/on-change: restart
spec:
  selector:
    matchLabels: { app: cache }
  template:
    metadata:
      labels: { app: cache }
    spec:
      containers:
        - name: cache
          image: valkey/valkey:8
          args: [/etc/cache/cache.conf]
          volumeMounts:
            - { name: config, mountPath: /etc/cache }
      volumes:
        - name: config
          configMap:
            name: shop
            items:
              - { key: cache.conf, path: cache.conf }
