#!/bin/sh
# Makes a CA for HAProxy's admin socket alone, and from it one Secret for HAProxy and one for knockon.
# The CA's key is thrown away. To renew, run this again, and then restart HAProxy.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

issue() {
  file=$folder/$1 name=$2
  shift 2
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1095 \
    -subj "/CN=$name" -keyout "$file.key" -out "$file.crt" "$@"
}

secret() {
  issue "$1" "$2" -CA "$folder/ca.crt" -CAkey "$folder/ca.key" \
    -addext basicConstraints=CA:FALSE -addext "extendedKeyUsage=$3" -addext "subjectAltName=DNS:$2"
  kubectl create secret generic "$1" -n edge --dry-run=client -o yaml --from-file=ca.crt="$folder/ca.crt" \
    --from-file=tls.crt="$folder/$1.crt" --from-file=tls.key="$folder/$1.key" | kubectl apply --server-side -f -
}

issue ca haproxy-admin-ca
secret haproxy-admin-server haproxy-admin.edge.svc serverAuth
secret haproxy-admin-client knockon clientAuth
