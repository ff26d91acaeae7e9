name: Install micromamba
description: scripts/tool.sh needs it. It comes from conda-forge, through the runner's own conda.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/micromamba" \
          --override-channels --channel conda-forge micromamba=2.9.0
        mkdir -p "$RUNNER_TEMP/bin"
        ln -s "$RUNNER_TEMP/micromamba/bin/micromamba" "$RUNNER_TEMP/bin/"
        echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
