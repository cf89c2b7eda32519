name: Moot review
description: Review a pull request with a council of models, comment on it, and fail on what is found.

inputs:
  question:
    description: What the council is asked.
    default: Is this change safe to merge?
  fail-on:
    description: The gate, as TIER[:SEVERITY]. If empty, no finding fails the job.
    default: majority:high
  members:
    description: The members as provider/model, separated by spaces. If empty, Moot chooses.
    default: ""
  exclude:
    description: Files that need no review, one .gitignore pattern on each line.
    default: ""
  thorough:
    description: Whether to pass --thorough, which looks for more faults and costs more.
    default: "false"
  forks:
    description: >-
      What to do with a pull request that cannot be reviewed because GitHub gave it no secrets, as for forks and
      Dependabot. `fail` fails the job. `skip` lets it pass unreviewed, with a warning.
    default: fail
  comment:
    description: >-
      Whether to comment on the pull request, which needs `pull-requests: write`. Without comments, every push
      is reviewed in full.
    default: "true"
  token:
    description: The token for fetching commits and for comments.
    default: ${{ github.token }}
  comment-author:
    description: The login that the token comments as. Only its comments are trusted as the record of earlier reviews.
    default: github-actions[bot]

outputs:
  run-id:
    description: The run's id.
    value: ${{ steps.review.outputs.run-id }}
  sarif:
    description: The path of the findings as SARIF. It is empty unless a council finished on a pull request.
    value: ${{ steps.review.outputs.sarif }}
  sha:
    description: The commit that was reviewed, for the SARIF upload.
    value: ${{ steps.review.outputs.sha }}
  ref:
    description: The ref of that commit, for the SARIF upload.
    value: ${{ steps.review.outputs.ref }}

runs:
  using: composite
  steps:
    # Python runs with -I, or it would import modules from the checkout that is under review.
    - name: Install Moot
      shell: bash
      run: |
        if ! command -v moot >/dev/null; then
          python3 -I -m venv "$RUNNER_TEMP/moot-venv"
          "$RUNNER_TEMP/moot-venv/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH/../../.."
          mkdir -p "$RUNNER_TEMP/moot-bin"
          ln -sf "$RUNNER_TEMP/moot-venv/bin/moot" "$RUNNER_TEMP/moot-bin/moot"
          echo "$RUNNER_TEMP/moot-bin" >> "$GITHUB_PATH"
        fi

    - name: Review
      id: review
      shell: bash
      env:
        INPUT_QUESTION: ${{ inputs.question }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_MEMBERS: ${{ inputs.members }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_THOROUGH: ${{ inputs.thorough }}
        INPUT_FORKS: ${{ inputs.forks }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_COMMENT_AUTHOR: ${{ inputs.comment-author }}
      run: python3 -I "$GITHUB_ACTION_PATH/review.py"
