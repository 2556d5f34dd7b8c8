# Runs flakebot's trials on this repository's own runners. Save it as .gitea/workflows/flakebot.yml,
# and set `executor = "ci"` for the environment in .flakebot.toml. See docs/ci-executor.md.
name: flakebot
# The bot finds its run by this name.
run-name: flakebot ${{ inputs.id }}

on:
  workflow_dispatch:
    inputs:
      id: {description: Set by flakebot, required: true}
      commit: {description: The commit to test, required: true}
      merge: {description: A commit to merge into it, required: false}
      request: {description: What to run, required: true}

# A pull request's code runs here: give it no secret, no right to write, and no cache.
# Gitea enforces this from 1.26 on. Before that the job's token can push, so the bot sends no fork here.
permissions:
  contents: read

jobs:
  trials:
    runs-on: ubuntu-latest # Change this to the runners of the job that fails.
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ inputs.commit }}
          fetch-depth: 0
          persist-credentials: false
      # In a `container:` job the checkout belongs to another user, and git refuses to work in it.
      - name: Trust the checkout
        run: git rev-parse --git-dir 2>/dev/null || git config --global --add safe.directory "$PWD"
      - name: Merge as CI did
        if: inputs.merge != ''
        env:
          MERGE: ${{ inputs.merge }}
        run: git -c user.name=flakebot -c user.email=flakebot@localhost merge --no-edit -- "$MERGE"

      # Replace these two with the set-up of the job that fails.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the project
        run: python -m pip install --editable . pytest

      # The repository's variable FLAKEBOT_PACKAGE tells pip where the bot's own version is. It needs Python 3.11.
      - name: Install flakebot
        env:
          PACKAGE: ${{ vars.FLAKEBOT_PACKAGE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/flakebot"
          "$RUNNER_TEMP/flakebot/bin/pip" install "${PACKAGE:?set the variable FLAKEBOT_PACKAGE}"
      - name: Run the trials
        env:
          FLAKEBOT_REQUEST: ${{ inputs.request }}
        run: |
          "$RUNNER_TEMP/flakebot/bin/flakebot" ci-trials
      # Gitea shows the bot only artifacts of version 4, which the stock action refuses to upload to it.
      - uses: https://github.com/christopherhx/gitea-upload-artifact@v4
        if: always()
        with:
          name: flakebot-${{ inputs.id }}
          path: flakebot-trials.json
          retention-days: 7
