#!/usr/bin/env bash
# Installs flakebot from the action's folder into an environment of its own, and names it in the output
# `program`. It leaves the job's PATH and Python alone. A failure gives no output, and does not fail the step.
set -u

fetch_uv() {
  local python pin
  pin=$(grep -o '^uv==[^ ]*' "$ACTION_FOLDER/requirements-dev.txt") || return
  for python in python3 /usr/bin/python3 python; do
    if "$python" -m pip --version >/dev/null 2>&1; then
      "$python" -m pip install --quiet --disable-pip-version-check --no-compile --target uv "$pin"
      return
    fi
  done
  python3 -m venv uv && uv/bin/python -m pip install --quiet --disable-pip-version-check "$pin"
}

install() {
  local uv
  # These are the project's choices. Those of package index and certificates stay.
  unset PYTHONHOME PYTHONPATH VIRTUAL_ENV CONDA_PREFIX PIP_CONSTRAINT PIP_REQUIRE_HASHES PIP_REQUIRE_VIRTUALENV \
    PIP_USER UV_BUILD_CONSTRAINT UV_CONSTRAINT UV_EXCLUDE_NEWER UV_OVERRIDE UV_PYTHON UV_REQUIRE_HASHES \
    UV_RESOLUTION UV_SYSTEM_PYTHON
  if [[ -n ${PIP_INDEX_URL:-} && -z ${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-} ]]; then
    export UV_DEFAULT_INDEX=$PIP_INDEX_URL
  fi
  if ! uv=$(command -v uv); then
    fetch_uv || return
    uv=$PWD/uv/bin/uv
  fi
  # Where the runner has no Python as new as this, uv downloads one.
  UV_PYTHON_INSTALL_DIR=$PWD/python "$uv" venv --quiet --no-project --python '>=3.11' env || return
  cp "$ACTION_FOLDER/requirements-dev.txt" pins.txt || return
  "$uv" pip install --quiet --python env/bin/python --constraint pins.txt --reinstall-package flakebot \
    "$ACTION_FOLDER" || return
  # -I, because the tests' PYTHONPATH must reach the tests and not flakebot.
  printf '#!/usr/bin/env bash\nexec %q -I %q "$@"\n' "$PWD/env/bin/python" "$PWD/env/bin/flakebot" >flakebot
  chmod +x flakebot && ./flakebot --version
}

if [[ -n $ACTION_PROGRAM ]]; then
  program=$(command -v "$ACTION_PROGRAM") || echo "There is no program $ACTION_PROGRAM."
elif [[ ${RUNNER_OS:-} == Windows ]]; then
  echo "flakebot does not run on Windows."
elif folder=$(mktemp -d "${RUNNER_TEMP:-/tmp}/flakebot.XXXXXX") && (cd "$folder" && install); then
  program=$folder/flakebot
fi
echo "program=${program:-}" >>"$GITHUB_OUTPUT"
