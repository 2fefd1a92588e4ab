name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # A release must pass all of CI, with both test suites.
  test:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - run: npm ci
      - name: Sign in to the repository's container registry
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: |
          for step in pack push publish; do
            scripts/release.sh "$step" "$GITHUB_REF_NAME" "ghcr.io/$GITHUB_REPOSITORY"
          done
