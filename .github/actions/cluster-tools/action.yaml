name: Cluster tools
description: kind, kubectl, Helm 4 as helm, Helm 3 as helm3, and the other programs that the cluster tests need
runs:
  using: composite
  steps:
    - uses: helm/kind-action@a1b0e391336a6ee6713a0583f8c6240d70863de3 # v1.12.0
      with:
        install_only: true
        version: v0.31.0
        kubectl_version: v1.34.3
    - uses: azure/setup-helm@1a275c3b69536ee54be43f2070a358922e12c8d4 # v4.3.1
      with:
        version: v3.19.0
    - run: sudo cp "$(command -v helm)" /usr/local/bin/helm3 && sudo e2e/apt.sh redis-server
      shell: bash
    - uses: azure/setup-helm@1a275c3b69536ee54be43f2070a358922e12c8d4 # v4.3.1
      with:
        version: v4.2.0
    # The test of signing in installs oauth2-proxy with micromamba.
    - uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3
      with:
        init-shell: none
