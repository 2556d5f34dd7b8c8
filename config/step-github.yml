# Tests that a flake cannot turn red. Copy the last step into your own workflow, or save this as
# .github/workflows/tests.yml. Replace OWNER/flakebot@REF with where you keep flakebot. See docs/action.md.
name: tests

on:
  push:
    branches: [main]
  pull_request:

jobs:
  test:
    runs-on: ubuntu-latest
    # A fork's pull request gets a read-only token whatever this says. flakebot then posts nothing.
    permissions:
      contents: read
      issues: write
      pull-requests: write
      statuses: write
    steps:
      # One commit is enough: flakebot fetches base itself.
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the project
        run: python -m pip install --editable . pytest
      - uses: OWNER/flakebot@REF
        with:
          run: pytest
