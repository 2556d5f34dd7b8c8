"""What a file is for, going by its path."""

import re

DECLARES_NEEDS = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|tox\.ini|(uv|poetry|pdm|Pipfile)\.lock|pylock(\.[^/]+)?\.toml"
    r"|[^/]*(requirements|constraints|reqs|deps)[^/]*(/[^/]+)?\.(txt|in|pip))$"
)
CONDA = re.compile(r"(^|/)(environment[^/]*\.ya?ml|conda-lock\.yml|pixi\.(lock|toml))$")
NODE = re.compile(r"(^|/)(package(-lock)?\.json|yarn\.lock|pnpm-lock\.yaml)$")
NATIVE = re.compile(
    r"\.([ch](pp|xx|c|h)?|cuh?|pyx|px[di]|rs|go|[fF](\d\d)?|tp|[sS]|asm|mm?|zig|i|inc|java|cmake|mk)(\.(in|src))?$"
    r"|(^|/)(CMakeLists\.txt|meson\.(build|options)|(GNU)?[Mm]akefile|Cargo\.(toml|lock)|configure(\.ac)?)$"
)
BUILD_SCRIPT = re.compile(
    r"(^|/)((GNU)?[Mm]akefile|[Jj]ustfile|CMakeLists\.txt|meson\.build|Taskfile\.ya?ml|package\.json)$"
    r"|\.(sh|mk|cmake)$"
)
PROSE = re.compile(r"\.(md|rst|adoc)$|(^|/)[A-Z][A-Z_-]+(\.txt)?$|(^|/)docs?/|^\.(github|gitea)/")
SETTINGS = re.compile(
    r"(^|/)(\.[^/]*|Dockerfile[^/]*|MANIFEST\.in|[^/]*\.(ini|cfg|cff|lock)"
    r"|(ruff|pyrightconfig|mkdocs|codecov|renovate|(docker-)?compose)\.\w+)$"
)
TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.\w+$|\.(test|spec)\.[cm]?[jt]sx?$")
LIBRARY = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib|dll)$")
COMPILED = re.compile(rf"{LIBRARY.pattern}|\.(a|o|class|jar|wasm)$")
# Ignored files that no change of the sources makes wrong for a test.
BOOKKEEPING = re.compile(
    r"(^|/)([^/]*\.egg-info|htmlcov|\.idea|\.vscode|docs?|build/(lib|temp|bdist)\.[^/]*)(/|$)"
    r"|(^|/)(_*version_*\.py|\.coverage[^/]*|coverage\.xml|\.DS_Store|\.env[^/]*|[^/]*\.(log|pyc|whl|lock))$"
)
