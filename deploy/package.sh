#!/bin/sh
# Writes a release's chart and plain manifests, which both name its image: package.sh REGISTRY VERSION FOLDER
set -eu
[ $# -eq 3 ] || { echo "usage: package.sh REGISTRY VERSION FOLDER" >&2; exit 2; }
registry=$1 version=$2 folder=$3
root=$(dirname "$0")/..

if ! printf '%s\n' "$registry" | grep -Eqx '[a-z0-9][-a-z0-9._:/]*[a-z0-9]'; then
  echo "'$registry' is no registry; give a host and a path in lower case, such as registry.example.com/team" >&2
  exit 2
fi
expect() {
  grep -Fqx "$2" "$root/$1" || { echo "$1 is of another version; give it the line: $2" >&2; exit 1; }
}
expect Cargo.toml "version = \"$version\""
expect charts/rollgate/Chart.yaml "version: $version"
expect charts/rollgate/Chart.yaml "appVersion: $version"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$root/charts/rollgate" "$scratch"
sed -e "s|^  repository: .*|  repository: $registry/rollgate|" -e '/# Build the image/d' \
  "$root/charts/rollgate/values.yaml" > "$scratch/rollgate/values.yaml"
helm package "$scratch/rollgate" --destination "$folder"
cp "$root/deploy/namespace.yaml" "$folder/rollgate.yaml"
helm template rollgate "$folder/rollgate-$version.tgz" --namespace rollgate-system --no-hooks --kube-version 1.34.0 \
  >> "$folder/rollgate.yaml"
