"""Which of pytest's arguments a trial should have too."""

from __future__ import annotations

import re
from typing import Any

# By where the parser stores them: those that choose files, share out the work, stop early, or only report.
NOT_FOR_TRIALS = re.compile(
    r"pyargs|maxfail|lf|failedfirst|newfirst|last_failed_no_failures|stepwise\w*|testmon\w*|cacheclear"
    r"|numprocesses|maxprocesses|maxworkerrestart|dist|distload|tx|splits|group|shard_id|num_shards"
    r"|test.group\w*|splitting_algorithm|\w*durations\w*|randomly_seed|basetemp|capture|usepdb|max_warnings"
    r"|verbose|quiet|color|tbstyle|reportchars|showlocals|fulltrace|no_header|no_summary|disable_warnings"
    r"|xmlpath|junitprefix|htmlpath|self_contained_html|report_log|json_report\w*|allure\w*|log_file\w*"
    r"|(?:no_)?cov(?:_\w+)?|debug"
)


def for_trials(config: Any) -> list[str]:
    """Only pytest's parser knows which words are an option's values, since plugins add options."""
    parser = getattr(config._parser, "optparser", None) or config._parser._getparser()
    actions, paths = parser._option_string_actions, list(config.option.file_or_dir)
    words, kept = _split_flags([str(word) for word in config.invocation_params.args], actions), []
    wanted, owed = False, 0
    for word in words:
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if word == "--":
            break
        if owed:
            owed -= 1
        elif name in actions:
            wanted = not NOT_FOR_TRIALS.fullmatch(actions[name].dest)
            owed = int(actions[name].nargs is None and word == name)
        elif word in paths:
            continue
        if wanted:
            kept.append(word)
    return kept


def _split_flags(words: list[str], actions: dict[str, Any]) -> list[str]:
    """`-xvW error` is `-x -v -W error`."""
    split = []
    for word in words:
        while re.match(r"-\w\w", word) and word[:2] in actions and actions[word[:2]].nargs == 0:
            split.append(word[:2])
            word = f"-{word[2:]}"
        split.append(word)
    return split
