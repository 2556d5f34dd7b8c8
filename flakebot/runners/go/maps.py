"""The `SeededMaps` intervention: a copy of the source in which the order of a Go map follows from a seed.

Go has no switch for that. So every `range` is rewritten to go through a function that takes only maps,
and the compiler's complaints tell which ones to put back. Edits keep every line's number.
"""

import posixpath
import re
from collections.abc import Collection, Mapping

from flakebot.runners.compiled.outline import blank
from flakebot.runners.compiled.pauses import go_helpers

USED = re.compile(r"^flakebot-map (\S+)$", re.MULTILINE)
COMPLAINT = re.compile(r"^(\S+\.go):(\d+):\d+: ", re.MULTILINE)

RANGE = re.compile(r"\bfor (\w+)(?:, *(\w+))? *:= *range ([^{}\n]+?) *\{(?= *\n| .*\})")
ITERATOR = re.compile(r"\bmaps\.(?:Keys|Values)\(([\w.]+)\)")

HELPER = """package {package}

import (flakebotFmt "fmt"; flakebotHash "hash/crc32"; flakebotOS "os")
import (flakebotSort "sort"; flakebotSync "sync")

type flakebotEntry[K, V any] struct {{ k K; v V; rank uint32 }}

var flakebotUsed flakebotSync.Map

func flakebotRank(site string, value any) uint32 {{
    if _, known := flakebotUsed.LoadOrStore(site, true); !known {{
        flakebotFmt.Print("\\nflakebot-map ", site, "\\n")
    }}
    text := flakebotFmt.Sprint(value, flakebotOS.Getenv("FLAKEBOT_MAP_SEED"))
    rank := flakebotHash.ChecksumIEEE([]byte(text)) * 2654435761
    return (rank ^ rank>>15) * 2246822519
}}

func flakebotEntries[M ~map[K]V, K comparable, V any](site string, m M) (all []flakebotEntry[K, V]) {{
    for k, v := range m {{
        all = append(all, flakebotEntry[K, V]{{k, v, flakebotRank(site, k)}})
    }}
    flakebotSort.Slice(all, func(i, j int) bool {{ return all[i].rank < all[j].rank }})
    return all
}}

func flakebotSequence[S ~func(func(T) bool), T any](site string, sequence S) S {{
    var all []T
    sequence(func(item T) bool {{ all = append(all, item); return true }})
    rank := func(i int) uint32 {{ return flakebotRank(site, all[i]) }}
    flakebotSort.Slice(all, func(i, j int) bool {{ return rank(i) < rank(j) }})
    return func(yield func(T) bool) {{
        for i := 0; i < len(all) && yield(all[i]); i++ {{
        }}
    }}
}}
"""


def with_seeded_maps(files: Mapping[str, str], not_maps: Collection[tuple[str, int]]) -> dict[str, str]:
    """The files that change or are new. `not_maps` are files and lines to leave alone."""
    changed = {}
    for file, text in files.items():
        lines = text.split("\n")
        for number, code in enumerate(blank(file, text).split("\n"), 1):
            if (file, number) not in not_maps:
                lines[number - 1] = _rewrite(lines[number - 1], code, f"{file}:{number}")
        if (new := "\n".join(lines)) != text:
            changed[file] = new
    return {**changed, **go_helpers(changed, HELPER)}


def complaints(output: str) -> set[tuple[str, int]]:
    return {(posixpath.normpath(file), int(line)) for file, line in COMPLAINT.findall(output)}


def _rewrite(line: str, code: str, site: str) -> str:
    if found := ITERATOR.search(code):
        return f'{line[: found.start()]}flakebotSequence("{site}", {found[0]}){line[found.end() :]}'
    if found := RANGE.search(code + "\n"):
        pairs = [
            (name, field)
            for name, field in zip(found.groups(), "kv", strict=False)
            if name not in (None, "_")
        ]
        names = "".join(f" {name} := flakebotEntry.{field};" for name, field in pairs)
        ranged = line[found.start(3) : found.end(3)]
        loop = f'for _, flakebotEntry := range flakebotEntries("{site}", {ranged}) {{{names}'
        return line[: found.start()] + loop + line[found.end() :]
    return line
