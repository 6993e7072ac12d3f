#!/bin/sh
# Issues Rollgate's serving certificate from your own CA.
#
# Usage: issue.sh FOLDER [NAME [NAMESPACE]]
#
# FOLDER holds ca.crt and ca.key; if it has neither, a CA is made there. NAME is the prefix of Rollgate's Services.
set -eu

folder=${1:?usage: issue.sh FOLDER [NAME [NAMESPACE]]}
name=${2:-rollgate}
namespace=${3:-rollgate-system}
umask 077
mkdir -p "$folder"
cd "$folder"

if [ ! -e ca.crt ] && [ ! -e ca.key ]; then
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
    -subj "/CN=Rollgate CA" -keyout ca.key -out ca.crt
fi

api="$name-api.$namespace"
cat > extensions.cnf <<END
basicConstraints = critical, CA:FALSE
extendedKeyUsage = serverAuth
subjectAltName = DNS:$name-webhook.$namespace.svc, DNS:$api, DNS:$api.svc, DNS:$api.svc.cluster.local, DNS:localhost
END
openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=Rollgate" -keyout next.key -out next.csr
openssl x509 -req -in next.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 365 -extfile extensions.cnf -out next.crt
mv next.key tls.key
mv next.crt tls.crt
rm next.csr extensions.cnf

cat <<END
Store it, and install the chart with --set certificate.existingSecret=$name-own-tls:

kubectl -n $namespace create secret generic $name-own-tls --dry-run=client -o yaml \\
  --from-file "$folder/tls.crt" --from-file "$folder/tls.key" --from-file "$folder/ca.crt" | kubectl apply -f -
END
