# Answers `/bot` comments. Save it as .github/workflows/flakebot-comments.yml on the default branch.
# Replace OWNER/flakebot@REF with where you keep flakebot. See docs/action.md.
name: flakebot comments

on:
  issue_comment:
    types: [created]

jobs:
  comment:
    # This only saves starting a runner. flakebot itself asks whether the author has write access.
    if: contains(github.event.comment.body, '/bot') && github.event.comment.user.type != 'Bot'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      actions: write # For `/bot run`. The rest needs only `read`.
      checks: write
      contents: read # `/bot quarantine` needs `write`.
      issues: write
      pull-requests: write
      statuses: write
    # Never check a pull request out here: the job has a write token. flakebot fetches the code itself,
    # and runs it only in a sandbox. Steps that install compilers or other Python versions are safe.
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
          task: comment
