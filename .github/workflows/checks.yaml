name: checks

on:
  pull_request:
  # The release workflow runs these first.
  workflow_call:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # .ci/run needs Debian and root. Its real pods need namespaces and mounts, and a /tmp that is not an overlay.
    container:
      image: node:20-bookworm
      options: --privileged --init --volume /tmp
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  # The tests build the image on stand-ins. This builds it on the real base images.
  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag knockon .
      - run: docker run --rm --read-only --network none knockon run --help
      - run: docker build --target helm --tag knockon:helm .
      - run: docker run --rm --read-only --network none --entrypoint helm knockon:helm version
