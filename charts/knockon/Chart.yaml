apiVersion: v2
name: knockon
description: Carries a ConfigMap or Secret change to exactly the things that depend on it.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.30.0-0'
