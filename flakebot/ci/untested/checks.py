"""Which commands and actions check nothing. All that is not listed here is taken for a check."""

import re

from flakebot.ci.untested.script import ShellCommand

_ACTIONS = re.compile(
    r"(^|[/-])(checkout|cache|rust-cache|setup|toolchain|tmate|slack|discord|notify|comment)([/@-]|$)"
    r"|(up|down)load-(pages-)?artifact|artifact-(up|down)load|upload-sarif|codecov|coveralls|codacy-coverage"
    r"|junit|test-report|test-result|test-summary|pytest-results",
    re.IGNORECASE,
)
# What stands before the program: variables, wrappers, an interpreter, a folder.
_LEAD = re.compile(
    r"""(\w+=("[^"]*"|'[^']*'|[^\s"'])*(\s+|$)|(sudo|env|command|npx|uvx)\s+(-\S+\s+)*"""
    r"""|(uv|poetry|pdm|pipenv|pipx|hatch)\s+run\s+(-\S+\s+)*|\S*python[\d.]*\s+-I?m\s*)*(\S*/bin/)?"""
)
_CHORES = re.compile(
    r"(echo|printf|cat|ls|tree|pwd|cd|pushd|popd|cp|mv|rm|mkdir|touch|chmod|chown|ln|tar|zip|unzip|gzip"
    r"|tee|sed|head|tail|sort|wc|date|df|du|free|sleep|kill|pkill|export|unset|set|shopt|trap|true|:|exit"
    r"|which|env|printenv|nproc|uname|ulimit|deactivate|s?ccache|venv|virtualenv|rustup|make clean"
    r"|genhtml|lcov|grcov|gocover-cobertura|go-junit-report|(source|\.) \S*activate|\S+ (--version|-V)$"
    r"|(uv )?pip[\d.]* (install|list|freeze|show|cache|uninstall)|uv (sync|venv|cache|python|tool install)"
    r"|(poetry|pdm|pipenv|pipx|conda|mamba|apt|apt-get|brew|npm|yarn|pnpm) (-\S+ )*(install|update|ci)"
    r"|go (mod download|tool cover|env|version)|cargo (fetch|clean|llvm-cov report(?!.*--fail))"
    r"|git (config|fetch|log|status|submodule)|docker([ -]compose)?( -f \S+)? (down|stop|rm|logs|ps|kill))"
    r"(\s|\)|$)"
)
_UPLOADS = re.compile(
    r"(\S*/)?(codecov(cli|-cli)?|goveralls|coveralls)(\s|$)"
    r"|((ba)?sh <\()?(curl|wget) .*(codecov\.io|coveralls\.io|hooks\.slack\.com)"
)
_COVERAGE = re.compile(r"coverage (combine|erase|(?P<report>report|xml|html|json|lcov))(\s|$)")


def action_checks(uses: str) -> bool:
    return not _ACTIONS.search(uses)


def command_checks(command: ShellCommand, *, coverage_has_floor: bool) -> bool:
    """`coverage_has_floor` is for a project whose settings make a coverage report fail under some share."""
    stages = [stage[lead.end() :] if (lead := _LEAD.match(stage)) else stage for stage in command.stages]
    if _UPLOADS.match(stages[0]) or (command.is_condition and re.match(r"(\[\[?|test) ", stages[0])):
        return False
    return any(_stage_checks(stage, coverage_has_floor) for stage in stages)


def _stage_checks(stage: str, coverage_has_floor: bool) -> bool:
    if found := _COVERAGE.match(stage):
        floor = re.search(r"--fail-under[= ](\S+)", stage)
        return bool(found["report"]) and (floor[1] != "0" if floor else coverage_has_floor)
    return bool(stage) and not _CHORES.match(stage)
