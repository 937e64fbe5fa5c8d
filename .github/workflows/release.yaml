name: release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

defaults:
  run:
    # Naming the shell turns on pipefail.
    shell: bash

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  publish:
    needs: checks
    runs-on: ubuntu-latest
    permissions:
      contents: write # the GitHub release
      packages: write # the image and the chart
      id-token: write # signing, with this workflow's identity in place of a key
      attestations: write # provenance
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 26
          package-manager-cache: false
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v4.1.2
      - uses: anchore/sbom-action/download-syft@v0

      - name: Name the release
        run: |
          version=${GITHUB_REF_NAME#v}
          test "$version" = "$(jq -r .version package.json)" || { echo "The tag is not package.json's version"; exit 1; }
          owner=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          {
            echo "VERSION=$version"
            echo "IMAGE=$owner/knockon"
            echo "CHARTS=$owner/charts"
            echo "FILES=$RUNNER_TEMP/release"
          } >>"$GITHUB_ENV"
          mkdir "$RUNNER_TEMP/release"

      - name: Pack the npm package
        run: |
          npm ci --ignore-scripts --no-audit --no-fund
          # npm accepts provenance only if the package names the repository that built it.
          npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          npm pack
          # Helm gives the chart's archive the same name, so this one is renamed.
          mv "knockon-$VERSION.tgz" "$FILES/knockon-npm-$VERSION.tgz"

      - name: Pack the kubectl plugin, with its manifest for krew
        run: |
          npm run build
          scripts/package-plugin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$VERSION" "$FILES"

      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"

      - name: Publish the image
        id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ env.VERSION }}
          push: true

      - name: Publish the image with Helm
        id: helm-image
        uses: docker/build-push-action@v6
        with:
          context: .
          target: helm
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}-helm
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ env.VERSION }}
          push: true

      - name: Sign the image with Helm
        env:
          DIGEST: ${{ steps.helm-image.outputs.digest }}
        run: cosign sign --yes --recursive "$IMAGE@$DIGEST"

      - name: Sign the image and attach its SBOMs
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          cosign sign --yes --recursive "$IMAGE@$DIGEST"
          for arch in amd64 arm64; do
            sbom=$FILES/sbom-$arch.spdx.json
            # The extra cataloger reads /app/sbom.cdx.json, which lists the libraries inside the bundle.
            syft scan "registry:$IMAGE@$DIGEST" --platform "linux/$arch" --select-catalogers +sbom-cataloger --output "spdx-json=$sbom"
            cosign attest --yes --type spdxjson --predicate "$sbom" "$IMAGE@$DIGEST"
          done

      - name: Publish and sign the chart
        id: chart
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          scripts/package-chart "$IMAGE" "$VERSION" "$DIGEST" "$FILES"
          helm push "$FILES/knockon-$VERSION.tgz" "oci://$CHARTS" 2>&1 | tee "$RUNNER_TEMP/pushed"
          digest=$(sed -n 's/^Digest: //p' "$RUNNER_TEMP/pushed")
          cosign sign --yes "$CHARTS/knockon@$digest"
          echo "digest=$digest" >>"$GITHUB_OUTPUT"

      - name: Attest the image's provenance
        uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - name: Attest the chart's provenance
        uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ env.CHARTS }}/knockon
          subject-digest: ${{ steps.chart.outputs.digest }}
          push-to-registry: true
      - name: Attest the files' provenance
        uses: actions/attest-build-provenance@v3
        with:
          subject-path: ${{ env.FILES }}/*

      - name: Make the GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" "$FILES"/* --verify-tag --generate-notes \
            --prerelease="$([[ $VERSION == *-* ]] && echo true || echo false)"

  # npm never takes a version twice, so this comes last, in a job that can be run again by itself.
  npm:
    needs: publish
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write # provenance, and npm's trusted publishing
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 26
          package-manager-cache: false
      - name: Fetch the package from the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release download "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --pattern 'knockon-npm-*.tgz' --output package.tgz
      - name: Publish the package
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          if [[ -n $NPM_TOKEN ]]; then
            registry=$(npm config get registry)
            npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          fi
          npm publish ./package.tgz --provenance --access public \
            --tag "$([[ $GITHUB_REF_NAME == *-* ]] && echo next || echo latest)"
