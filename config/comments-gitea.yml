# Answers `/bot` comments. Save it as .gitea/workflows/flakebot-comments.yml on the default branch.
# Replace https://HOST/OWNER/flakebot@REF with where you keep flakebot. See docs/action.md.
name: flakebot comments

on:
  issue_comment:
    types: [created]

jobs:
  comment:
    # In this event, Gitea's `permissions` are those of the comment's author. flakebot checks them again.
    if: contains(github.event.comment.body, '/bot') && github.event.repository.permissions.push
    runs-on: ubuntu-latest
    timeout-minutes: 120
    # Gitea 1.25 ignores `permissions`: this job's token can always push.
    # Never check a pull request out here: the job has a write token. flakebot fetches the code itself,
    # and runs it only in a sandbox. Steps that install compilers or other Python versions are safe.
    steps:
      # In a container, bubblewrap also needs options in the runner's settings. See docs/action.md.
      - name: Install the sandbox
        run: |
          command -v bwrap || { apt-get update -qq && apt-get install -qq bubblewrap; }
      - uses: https://HOST/OWNER/flakebot@REF
        with:
          task: comment
