# An HAProxy with no certificates of its own, for target.yaml to fill.
# Its pods start once admin-certificates.sh has made their Secret.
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
      stats socket /run/haproxy/admin.sock mode 600 level admin
    defaults
      mode http
      timeout connect 5s
      timeout client 30s
      timeout server 30s
    listen admin
      mode tcp
      bind :9999 ssl crt /etc/haproxy-admin/tls.crt ca-file /etc/haproxy-admin/ca.crt verify required ssl-max-ver TLSv1.2
      server socket unix@/run/haproxy/admin.sock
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
            - { name: admin-tls, mountPath: /etc/haproxy-admin }
            - { name: socket, mountPath: /run/haproxy }
      volumes:
        - name: config
          configMap: { name: haproxy }
        - name: admin-tls
          secret:
            secretName: haproxy-admin-server
            items:
              - { key: ca.crt, path: ca.crt }
              - { key: tls.crt, path: tls.crt }
              # HAProxy looks for a certificate's key under this name.
              - { key: tls.key, path: tls.crt.key }
        - name: socket
          emptyDir: {}
---
# Any pod that this selects, and that has the server's Secret, receives every key,
# so keep the namespace to the proxy's administrators.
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
# Beside the client certificate, a second guard: only knockon's namespace may reach the admin port.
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
