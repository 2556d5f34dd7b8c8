name: flakebot
description: Runs your tests, finds out by experiment why any failed, and passes only if no failure is the change's fault.
branding: {icon: repeat, color: purple}

inputs:
  run:
    description: The test command, as it would stand in a step's `run`. One program with plain or quoted arguments often spares a rerun. Anything else goes through `bash -eo pipefail -c`.
    required: false
  task:
    description: In place of `run`. `comment` answers the `/bot` comment that started the job, and `nightly` runs the nightly triage.
    required: false
  working-directory:
    description: Where the command runs.
    default: .
  token:
    description: For the pull request's comment and for issues. Empty posts nothing.
    default: ${{ github.token }}
  job:
    description: What tells this job from the others of its matrix. By default the matrix's values.
    required: false
  base:
    description: The commit without the change. By default it is found from the event.
    required: false
  budget:
    description: Seconds for each failed test, or for the whole nightly.
    required: false
  time-limit:
    description: Seconds for all triage.
    required: false
  report:
    description: A file for the report in JSON.
    required: false
  junit:
    description: A file for a JUnit report in which excused failures are marked flaky.
    required: false
  program:
    description: A `flakebot` that the runner already has. Nothing is installed then.
    required: false

# Inputs travel in variables. Pasted into a script, they would be code.
runs:
  using: composite
  steps:
    - id: install
      name: Install flakebot
      shell: bash
      env:
        ACTION_FOLDER: ${{ github.action_path }}
        ACTION_PROGRAM: ${{ inputs.program }}
      run: bash "$ACTION_FOLDER/action/install.sh"
    - name: Run flakebot
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ACTION_FOLDER: ${{ github.action_path }}
        ACTION_PROGRAM: ${{ steps.install.outputs.program }}
        ACTION_RUN: ${{ inputs.run }}
        ACTION_TASK: ${{ inputs.task }}
        ACTION_BASE: ${{ inputs.base }}
        ACTION_BUDGET: ${{ inputs.budget }}
        ACTION_TIME_LIMIT: ${{ inputs.time-limit }}
        ACTION_REPORT: ${{ inputs.report }}
        ACTION_JUNIT: ${{ inputs.junit }}
        ACTION_MATRIX: ${{ toJSON(matrix) }}
        FLAKEBOT_JOB: ${{ inputs.job }}
        FLAKEBOT_TOKEN: ${{ inputs.token }}
      run: exec bash "$ACTION_FOLDER/action/run.sh"
