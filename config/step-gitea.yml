# Tests that a flake cannot turn red. Copy the last step into your own workflow, or save this as
# .gitea/workflows/tests.yml. Replace https://HOST/OWNER/flakebot@REF with where you keep flakebot. See docs/action.md.
name: tests

on:
  push:
    branches: [main]
  pull_request:

jobs:
  test:
    runs-on: ubuntu-latest
    # Gitea 1.25 ignores `permissions`. The token can push, except in a fork's pull request.
    steps:
      # One commit is enough: flakebot fetches base itself.
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the project
        run: python -m pip install --editable . pytest
      - uses: https://HOST/OWNER/flakebot@REF
        with:
          run: pytest
