name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # the upgrade test installs an earlier commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: sudo apt-get update
      # As root, because the image test builds its own base with debootstrap.
      - run: sudo env "PATH=$PATH" .ci/run

  image:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Run the demo on the real base image
        run: |
          docker build --tag nodeshare .
          docker run --rm --read-only --network none nodeshare demo

      # Publishing needs the repository variable IMAGE, such as registry.example/team/nodeshare. It signs in with
      # the secrets REGISTRY_USER and REGISTRY_PASSWORD, or else with the workflow's own token.
      - name: Publish
        if: github.ref_type == 'tag'
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          : "${IMAGE:?set the repository variable IMAGE}"
          version=$(sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "the tag is $GITHUB_REF_NAME, but the chart's appVersion is $version" >&2
            exit 1
          fi
          sudo apt-get update && sudo apt-get install --yes qemu-user-static
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker buildx create --use
          docker buildx build --push --platform linux/amd64,linux/arm64 --tag "$IMAGE:$version" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
