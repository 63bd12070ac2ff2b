name: sai
description: Verify, review or fix a change, with the project's tests run in a sandbox
inputs:
  mode:
    description: verify, review or fix
    default: verify
  prompt:
    description: What to do, in fix mode
    default: fix the failing test
  attempts:
    description: In fix mode, the most fresh tries at passing the check
    default: ""
  escalate:
    description: In fix mode, the model that takes over when those attempts fail
    default: ""
  base:
    description: The ref to compare with, in verify and review mode. By default, the pull request's base.
    default: ""
  fail-on:
    description: In review mode, fail if a finding is at least this severe (low, medium, high or critical)
    default: ""
  arguments:
    description: More options for sai, quoted as in a shell
    default: ""
  folder:
    description: The project's folder
    default: .
  publish:
    description: none, comment, or in fix mode pull-request
    default: none
  token:
    description: Given only to the step that publishes
    default: ${{ github.token }}
  artifact:
    description: The name of the artifact that holds the result and the patch
    default: sai
outputs:
  exit-code:
    description: sai's exit code
    value: ${{ steps.work.outputs.exit-code }}
  results:
    description: The folder that holds result.json, summary.md and changes.patch
    value: ${{ steps.work.outputs.results }}
  url:
    description: The pull request or comment that was published
    value: ${{ steps.publish.outputs.url }}
runs:
  using: composite
  # Inputs reach the scripts only as variables, so that no text is ever read as code.
  steps:
    - name: Find a Python for sai, and leave the project's own as it is
      id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.15"
        update-environment: false
    - name: Set up the sandbox and sai
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/set-up.sh"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
    - name: Run sai
      id: work
      shell: bash
      run: '"$RUNNER_TEMP/sai-action/bin/python" -I "$GITHUB_ACTION_PATH/action/work.py"'
      env:
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_ATTEMPTS: ${{ inputs.attempts }}
        INPUT_ESCALATE: ${{ inputs.escalate }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_FOLDER: ${{ inputs.folder }}
        INPUT_PUBLISH: ${{ inputs.publish }}
    - name: Keep the result and the patch
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.work.outputs.results }}
        overwrite: true
    - name: Publish
      id: publish
      if: inputs.publish != 'none'
      shell: bash
      run: '"$RUNNER_TEMP/sai-action/bin/python" -I "$GITHUB_ACTION_PATH/action/publish.py"'
      env:
        INPUT_PUBLISH: ${{ inputs.publish }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_FOLDER: ${{ inputs.folder }}
        INPUT_TOKEN: ${{ inputs.token }}
        RESULTS: ${{ steps.work.outputs.results }}
    - name: End as sai did
      shell: bash
      run: exit "$STATUS"
      env:
        STATUS: ${{ steps.work.outputs.exit-code }}
