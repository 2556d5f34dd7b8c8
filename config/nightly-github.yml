# Looks for flaky tests each night, and files them. Save it as .github/workflows/flakebot-nightly.yml on the
# default branch. Replace OWNER/flakebot@REF with where you keep flakebot. See docs/action.md.
name: flakebot nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

jobs:
  nightly:
    runs-on: ubuntu-24.04
    timeout-minutes: 120 # Keep it above `nightly.budget` in .flakebot.toml.
    permissions:
      contents: read
      issues: write
      pull-requests: read
    # flakebot fetches the code itself. Add steps that install compilers or other Python versions.
    steps:
      - name: Install the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq bubblewrap
          # Ubuntu 24.04 denies user namespaces to a program that has no AppArmor profile.
          echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
            sudo apparmor_parser --replace
      - uses: OWNER/flakebot@REF
        with:
          task: nightly
