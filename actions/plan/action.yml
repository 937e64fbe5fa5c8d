name: knockon plan
description: Shows what a pull request would restart or break, in the job summary and in one comment that is kept current.

inputs:
  path:
    description: The manifests, as files or folders, one on each line.
    required: true
  from:
    description: The manifests to compare with, one path on each line. Without it, the same paths at from-git are used.
    default: ''
  from-git:
    description: The revision to compare with, which is fetched if need be. The default is what the pull request is merged into.
    default: ''
  fail-on:
    description: What fails the step, of breaks, invalid, unknown and deliveries. If it is empty, only an error does.
    default: breaks,invalid
  fetch-charts:
    description: With true, Helm charts that are not in the repository are downloaded.
    default: 'false'
  namespace:
    description: The namespace of manifests that name none.
    default: ''
  operator-flags:
    description: The flags that your operator runs with.
    default: ''
  title:
    description: The heading. Steps with different titles keep different comments.
    default: knockon plan
  token:
    description: Writes the comment. If it is empty, there is only the job summary.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Build knockon
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/../.."
        if [ ! -f dist/cli.js ]; then
          npm ci --include=dev --ignore-scripts --no-audit --no-fund
          node scripts/build.js
        fi
    - name: Plan
      shell: bash
      # Inputs are passed as variables, so that none is ever read as part of a command.
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_FROM: ${{ inputs.from }}
        INPUT_FROM_GIT: ${{ inputs.from-git }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_FETCH_CHARTS: ${{ inputs.fetch-charts }}
        INPUT_NAMESPACE: ${{ inputs.namespace }}
        INPUT_OPERATOR_FLAGS: ${{ inputs.operator-flags }}
        INPUT_TITLE: ${{ inputs.title }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: node "$GITHUB_ACTION_PATH/run.js"
