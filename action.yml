name: Set up ptxlab
description: Installs ptxlab and nvcc, so that `ptxlab exec` is the GPU of later steps.
inputs:
  gpu:
    description: The GPU to emulate, such as t4, a100 or h100. Commas part several.
    default: a100
  toolkit:
    description: The release of nvcc to install, from 13.0, or none.
    default: "13.5"
runs:
  using: composite
  steps:
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/pip
          ~/.cache/ptxlab
          ~/.triton/cache
        # A cache cannot be changed, so each run saves a new one and starts from the latest.
        key: ptxlab-${{ runner.os }}-${{ runner.arch }}-${{ inputs.gpu }}-${{ inputs.toolkit }}-${{ github.run_id }}
        restore-keys: ptxlab-${{ runner.os }}-${{ runner.arch }}-${{ inputs.gpu }}-${{ inputs.toolkit }}-
    - run: '"$GITHUB_ACTION_PATH/.ci/action" "$GITHUB_ACTION_PATH"'
      shell: bash
      env:
        GPU: ${{ inputs.gpu }}
        TOOLKIT: ${{ inputs.toolkit }}
