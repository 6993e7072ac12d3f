# Publishes the images, the chart and the binaries of a tag such as v0.1.0. CONTRIBUTING.md lists its settings.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USERNAME: ${{ vars.REGISTRY_USERNAME || github.actor }}

jobs:
  # It comes first, so that a wrong tag or registry publishes nothing.
  package:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: azure/setup-helm@v4
      with: {version: v4.2.0}
    - run: deploy/package.sh "${REGISTRY:?set the variable REGISTRY of this repository}" "${GITHUB_REF_NAME#v}" dist
    - uses: actions/upload-artifact@v4
      with: {name: dist-chart, path: dist}

  linux:
    needs: package
    strategy:
      matrix:
        include:
        - {architecture: amd64, runner: ubuntu-24.04}
        - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - name: Build the image, and run it
      run: |
        docker build --tag "rollgate:$ARCHITECTURE" .
        docker run --rm --read-only "rollgate:$ARCHITECTURE" --version | grep -Fx "rollgate ${GITHUB_REF_NAME#v}"
        docker save --output "$ARCHITECTURE.tar" "rollgate:$ARCHITECTURE"
    - name: Take the binary out of it
      run: |
        docker cp "$(docker create "rollgate:$ARCHITECTURE"):/rollgate" rollgate
        tar -czf "rollgate-linux-$ARCHITECTURE.tar.gz" rollgate LICENSE
    - uses: actions/upload-artifact@v4
      with: {name: "image-${{ matrix.architecture }}", path: "${{ matrix.architecture }}.tar"}
    - uses: actions/upload-artifact@v4
      with: {name: "dist-linux-${{ matrix.architecture }}", path: rollgate-*.tar.gz}

  macos:
    needs: package
    runs-on: macos-15
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - run: |
        rustup toolchain install 1.95 --profile minimal
        cargo +1.95 build --release --locked --package rollgate
        cp target/release/rollgate .
        ./rollgate --version
        tar -czf rollgate-darwin-arm64.tar.gz rollgate LICENSE
    - uses: actions/upload-artifact@v4
      with: {name: dist-darwin-arm64, path: rollgate-*.tar.gz}

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
    - uses: actions/download-artifact@v4
      with: {pattern: dist-*, path: dist, merge-multiple: true}
    - uses: actions/download-artifact@v4
      with: {pattern: image-*, path: images, merge-multiple: true}
    - uses: azure/setup-helm@v4
      with: {version: v4.2.0}
    - name: Sign in to the registry
      env:
        # GitHub's token goes to no registry but GitHub's.
        PASSWORD: ${{ secrets.REGISTRY_PASSWORD || (startsWith(vars.REGISTRY, 'ghcr.io/') && github.token) || '' }}
      run: |
        : "${PASSWORD:?set the secret REGISTRY_PASSWORD of this repository}"
        docker login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<< "$PASSWORD"
        helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<< "$PASSWORD"
    - name: Push the images and the chart
      run: |
        image=$REGISTRY/rollgate:${GITHUB_REF_NAME#v}
        for architecture in amd64 arm64; do
          docker load --input "images/$architecture.tar"
          docker tag "rollgate:$architecture" "$image-$architecture"
          docker push "$image-$architecture"
        done
        docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
        helm push "dist/rollgate-${GITHUB_REF_NAME#v}.tgz" "oci://$REGISTRY/charts"
    - name: Create the release
      working-directory: dist
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        sha256sum rollgate* > SHA256SUMS
        gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
