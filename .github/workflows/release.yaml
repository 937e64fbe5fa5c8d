name: release

on:
  push:
    tags: ['v*']

permissions:
  contents: read
  packages: write

jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Name the release
        run: |
          version=${GITHUB_REF_NAME#v}
          test "$version" = "$(jq -r .version package.json)" || { echo "The tag is not package.json's version"; exit 1; }
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "OWNER=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Log in
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Publish the image
        run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$OWNER/knockon:$VERSION" --push .
      - name: Publish the chart
        run: |
          yq -i '.image.repository = strenv(OWNER) + "/knockon"' charts/knockon/values.yaml
          helm package charts/knockon --version "$VERSION" --app-version "$VERSION"
          helm push "knockon-$VERSION.tgz" "oci://$OWNER/charts"
