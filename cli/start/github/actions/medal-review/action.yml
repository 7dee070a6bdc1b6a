name: medal review
description: Annotates what medal validate finds, runs the unit tests, and keeps one comment with the plan up to date
inputs:
  package:
    description: What pip installs to get medal, such as the URL of a wheel
    required: true
  project:
    description: The folder that holds medal.toml
    default: .
runs:
  using: composite
  steps:
    - shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: pipx install "${PACKAGE:?set the repository variable MEDAL_PACKAGE}"
    - shell: bash
      working-directory: ${{ inputs.project }}
      env:
        # The event's own `base.sha` is not kept up to date as the branch moves on.
        BASE: origin/${{ github.base_ref }}
      run: |
        medal validate --format github
        medal test
        medal plan --base "$(git merge-base "$BASE" HEAD)" --format markdown > "$RUNNER_TEMP/plan.md"
        cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
    # A fork's token cannot comment. Its plan is in the job's summary.
    - if: github.event.pull_request.head.repo.full_name == github.repository
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: bash "$GITHUB_ACTION_PATH/comment.sh" "$PULL_REQUEST" "$RUNNER_TEMP/plan.md"
