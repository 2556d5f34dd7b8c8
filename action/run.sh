#!/usr/bin/env bash
# Turns the action's inputs into one flakebot command. Written for bash 3.2, which macOS has.
set -u

refuse() {
  echo "::error title=flakebot::$1"
  exit 2
}

# Whether the text is one program with arguments, in which a shell would only remove quotes.
is_plain() {
  local bare='[[:alnum:]_@%+:,./-]' single="'[^']*'" double='"[^"$`\\]*"'
  local line="^[[:space:]]*($bare+)( +($bare|=|$single|$double)+)*[[:space:]]*\$"
  [[ $1 =~ $line && $(type -t -- "${BASH_REMATCH[1]}") == file ]]
}

# Underscores, because a variable that the job has too would reach the tests changed.
_program=$ACTION_PROGRAM _text=$ACTION_RUN _task=$ACTION_TASK _budget=$ACTION_BUDGET _matrix=$ACTION_MATRIX
_options=(
  ${ACTION_BASE:+"--base=$ACTION_BASE"}
  ${ACTION_BUDGET:+"--budget=$ACTION_BUDGET"}
  ${ACTION_TIME_LIMIT:+"--time-limit=$ACTION_TIME_LIMIT"}
  ${ACTION_REPORT:+"--report=$ACTION_REPORT"}
  ${ACTION_JUNIT:+"--junit=$ACTION_JUNIT"}
)
unset ACTION_{FOLDER,PROGRAM,RUN,TASK,BASE,BUDGET,TIME_LIMIT,REPORT,JUNIT,MATRIX}
unset INPUT_TOKEN # Gitea's runner may pass the inputs a second time.

if [[ -n $_task ]]; then
  [[ -z $_text ]] || refuse "Give the input run or the input task, not both."
  [[ -n $_program ]] || refuse "flakebot could not be installed. The step before says why."
  case $_task in
    comment) exec "$_program" comment ;;
    nightly) exec "$_program" nightly --in-ci ${_budget:+"--budget=$_budget"} ;;
    *) refuse "The input task is comment or nightly." ;;
  esac
fi

[[ $_text == *[![:space:]]* ]] || refuse "Give the test command in the input run."
if [[ -z $_program ]]; then
  echo "::warning title=flakebot::flakebot could not be installed, so the command runs without it."
  unset FLAKEBOT_TOKEN FLAKEBOT_JOB
  exec bash -eo pipefail -c "$_text"
fi

# These events have a write token whoever set them off, and their jobs may have checked out a fork.
case ${GITHUB_EVENT_NAME:-} in
  pull_request_target | issue_comment | workflow_run)
    echo "flakebot posts nothing from a $GITHUB_EVENT_NAME job, where the tests may be a fork's."
    unset FLAKEBOT_TOKEN
    ;;
esac

if [[ -z $FLAKEBOT_JOB ]]; then
  # Both runners write JSON with one value to a line.
  _values=$(sed -nE 's/^ *"[^"]*": *"?([^[{].*[^",]|[^[{",])"?,?$/\1/p' <<<"$_matrix")
  FLAKEBOT_JOB=${_values//$'\n'/, }
fi

if is_plain "$_text"; then
  eval "set -- ${_text#"${_text%%[![:space:]]*}"}"
else
  set -- bash -eo pipefail -c "$_text"
fi
exec "$_program" run ${_options[@]+"${_options[@]}"} -- "$@"
