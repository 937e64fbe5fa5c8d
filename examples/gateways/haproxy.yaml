# An HAProxy with no certificates of its own, for target.yaml to fill.
apiVersion: v1
kind: Namespace
metadata:
  name: edge
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: haproxy
  namespace: edge
data:
  crt-list.txt: ''
  haproxy.cfg: |
    global
      maxconn 400
      stats socket ipv4@0.0.0.0:9999 level admin
    defaults
      mode http
      timeout connect 5s
      timeout client 30s
      timeout server 30s
    frontend https
      bind :8443 ssl crt-list /usr/local/etc/haproxy/crt-list.txt strict-sni
      http-request return status 200 content-type text/plain string ok
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: haproxy
  namespace: edge
spec:
  replicas: 2
  selector:
    matchLabels: { app: haproxy }
  template:
    metadata:
      labels: { app: haproxy }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: haproxy
          image: haproxy:2.6
          command: [haproxy, -db, -f, /usr/local/etc/haproxy/haproxy.cfg]
          ports:
            - { name: https, containerPort: 8443 }
            - { name: admin, containerPort: 9999 }
          volumeMounts:
            - { name: config, mountPath: /usr/local/etc/haproxy }
      volumes:
        - name: config
          configMap: { name: haproxy }
---
# Any pod that this selects receives every key, so keep the namespace to the proxy's administrators.
apiVersion: v1
kind: Service
metadata:
  name: haproxy-admin
  namespace: edge
spec:
  clusterIP: None
  selector: { app: haproxy }
  ports:
    - { name: admin, port: 9999, targetPort: admin }
---
# The admin socket has no authentication. Only knockon's namespace may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: haproxy
  namespace: edge
spec:
  podSelector:
    matchLabels: { app: haproxy }
  ingress:
    - ports: [{ port: https }]
    - ports: [{ port: admin }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: knockon }
