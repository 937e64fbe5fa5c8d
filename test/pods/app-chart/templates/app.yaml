apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  value: {{ .Values.value | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations:
    knockon.dev/on-change: restart
    knockon.dev/on-failure: {{ .Values.onFailure | default "hold" }}
spec:
  selector:
    matchLabels: { app: app }
  template:
    metadata:
      labels: { app: app }
      {{- if .Values.checksum }}
      annotations:
        checksum/config: {{ sha256sum .Values.value }}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: {{ .Values.image }}
          readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1 }
          volumeMounts:
            - { name: config, mountPath: /config }
      volumes:
        - name: config
          configMap: { name: app }
