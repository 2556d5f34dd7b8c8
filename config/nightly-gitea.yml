# Looks for flaky tests each night, and files them. Save it as .gitea/workflows/flakebot-nightly.yml on the
# default branch. Replace https://HOST/OWNER/flakebot@REF with where you keep flakebot. See docs/action.md.
name: flakebot nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 120 # Keep it above `nightly.budget` in .flakebot.toml.
    # flakebot fetches the code itself. Add steps that install compilers or other Python versions.
    steps:
      # In a container, bubblewrap also needs options in the runner's settings. See docs/action.md.
      - name: Install the sandbox
        run: |
          command -v bwrap || { apt-get update -qq && apt-get install -qq bubblewrap; }
      - uses: https://HOST/OWNER/flakebot@REF
        with:
          task: nightly
