apiVersion: v1
kind: ConfigMap
metadata:
  name: company-ca
data:
  ca.crt: YOUR-CA-IN-PEM
---
apiVersion: knockon.dev/v1alpha1
kind: OAuth2Proxy
metadata:
  name: login
spec:
  config: |
    email_domains = ["example.com"]
  alphaConfig: |
    providers:
      - id: company
        provider: oidc
        clientID: dashboard
        caFiles: [/etc/company-ca/ca.crt]
        oidcConfig:
          issuerURL: https://id.example.com
          emailClaim: email
          audienceClaims: [aud]
    upstreamConfig:
      upstreams:
        - { id: dashboard, path: /, uri: 'http://dashboard:8080/' }
    injectRequestHeaders:
      - name: X-Forwarded-Email
        values:
          - claimSource: { claim: email }
  clientSecret:
    secretKeyRef: { name: login-client, key: client-secret }
  extraVolumes:
    - name: ca
      configMap: { name: company-ca }
  extraVolumeMounts:
    - { name: ca, mountPath: /etc/company-ca, readOnly: true }
