apiVersion: v1
kind: Secret
metadata:
  name: login-client
stringData:
  client-secret: from-your-provider
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: login-users
data:
  emails: |
    ada@example.com
    grace@example.com
---
apiVersion: knockon.dev/v1alpha1
kind: OAuth2Proxy
metadata:
  name: login
spec:
  size: 2
  config: |
    provider = "oidc"
    oidc_issuer_url = "https://id.example.com"
    client_id = "dashboard"
    redirect_url = "https://dashboard.example.com/oauth2/callback"
    upstreams = ["http://dashboard:8080/"]
  clientSecret:
    secretKeyRef: { name: login-client, key: client-secret }
  authenticatedEmails:
    configMapKeyRef: { name: login-users, key: emails }
