name: Moot review
description: Review a pull request with a council of models, comment on it, and fail on what is found.

inputs:
  question:
    description: What the council is asked.
    default: Is this change safe to merge?
  fail-on:
    description: The gate, as TIER[:SEVERITY]. Empty never fails on a finding.
    default: majority:high
  members:
    description: The members as provider/model, with spaces between. Empty lets Moot choose.
    default: ""
  comment:
    description: Whether to post the review on the pull request, which takes `pull-requests` write permission.
    default: "true"
  token:
    description: The token that the review is posted with.
    default: ${{ github.token }}

outputs:
  run-id:
    description: The run's id.
    value: ${{ steps.review.outputs.run-id }}
  sarif:
    description: The path of the findings as SARIF. It is empty unless the council finished.
    value: ${{ steps.review.outputs.sarif }}

runs:
  using: composite
  steps:
    - name: Install Moot
      shell: bash
      run: |
        if ! command -v moot >/dev/null; then
          python3 -m venv "$RUNNER_TEMP/moot-venv"
          "$RUNNER_TEMP/moot-venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../.."
          echo "$RUNNER_TEMP/moot-venv/bin" >> "$GITHUB_PATH"
        fi

    - name: Review
      id: review
      shell: bash
      env:
        BASE: ${{ github.event.pull_request.base.sha }}
        QUESTION: ${{ inputs.question }}
        FAIL_ON: ${{ inputs.fail-on }}
        MEMBERS: ${{ inputs.members }}
      run: |
        # The config is the base branch's, so that a pull request cannot weaken its own review.
        config="$RUNNER_TEMP/moot.json"
        git show "$BASE:moot.json" > "$config" 2>/dev/null || echo '{}' > "$config"
        options=(--diff="$BASE" --split --yes --config "$config" --format json)
        [ -z "$FAIL_ON" ] || options+=(--fail-on "$FAIL_ON")
        read -ra members <<< "$MEMBERS"
        for member in "${members[@]}"; do options+=(-m "$member"); done
        code=0
        moot council "${options[@]}" -- "$QUESTION" > "$RUNNER_TEMP/moot-result.json" || code=$?
        echo "code=$code" >> "$GITHUB_OUTPUT"
        # Wrong usage leaves no result, and a refusal leaves no stored run.
        [ "$code" != 2 ] && [ "$code" != 3 ] || { cat "$RUNNER_TEMP/moot-result.json"; exit "$code"; }
        field() { python3 -I -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1" < "$RUNNER_TEMP/moot-result.json"; }
        run=$(field runId)
        echo "run-id=$run" >> "$GITHUB_OUTPUT"
        moot show "$run" --format markdown >> "$GITHUB_STEP_SUMMARY"
        # An empty scan would close the open alerts, so only a council that finished gives SARIF.
        if [ "$(field status)" = ok ]; then
          moot show "$run" --format sarif > "$RUNNER_TEMP/moot.sarif"
          echo "sarif=$RUNNER_TEMP/moot.sarif" >> "$GITHUB_OUTPUT"
        fi

    - name: Comment
      shell: bash
      env:
        COMMENT: ${{ inputs.comment }}
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        RUN: ${{ steps.review.outputs.run-id }}
      run: |
        [ "$COMMENT" = true ] || exit 0
        moot show "$RUN" --format github > "$RUNNER_TEMP/moot-review.json"
        gh api "repos/$GITHUB_REPOSITORY/pulls/$NUMBER/reviews" --input "$RUNNER_TEMP/moot-review.json" > /dev/null ||
          echo "::warning::The review could not be posted. The job's summary has it."

    - name: Gate
      shell: bash
      env:
        CODE: ${{ steps.review.outputs.code }}
      run: exit "$CODE"
