"""A scan as the object that `--json` prints. Its keys are a promise.

- `results`: the table, in order. Each has the keys of any result, and in `scan` its count over the whole
  scan. A test with only a weakness has the verdict `not-reproduced`.
- `not_reproduced`: the same, for failures that did not come back.
- `always_fail`: tests that never passed, and modules that do not import.
- `near_bound`: checks that passed narrowly, each with its worst value in `error`.
- `covered`: each way in which the suite ran, with the `runs` for each test. `method/scan/plan.py` explains
  the names.
- `neighbours`: the share of ordered pairs in which one test ran right after the other.
- `not_covered`: sentences.
"""

import json
from typing import Any

from flakebot.model.scan import Entry, Scan
from flakebot.render.json import SCHEMA, counts, failure_object, to_object
from flakebot.render.scan import wording


def to_json(scan: Scan) -> str:
    return json.dumps({"schema": SCHEMA, **scan_object(scan)}, indent=2, allow_nan=False)


def scan_object(scan: Scan) -> dict[str, Any]:
    return {
        "results": [_entry(entry) for entry in scan.entries],
        "not_reproduced": [_entry(entry) for entry in scan.not_reproduced],
        "always_fail": [
            {"test": each.signature.test, "failure": failure_object(each)} for each in scan.always_fail
        ],
        "near_bound": [
            {
                "test": m.test,
                "site": m.site,
                "parameter": m.parameter,
                "error": m.error,
                "bound": m.bound,
                "runs": m.runs,
            }
            for m in scan.margins
        ],
        "tests": scan.tests,
        "covered": [
            {"name": each.name, "tests": each.tests, "runs": each.runs, "complete": each.complete}
            for each in scan.covered
        ],
        "neighbours": {"all": scan.neighbours, "within_files": scan.neighbours_in_files},
        "not_covered": wording.not_covered(scan),
        "interrupted": scan.interrupted,
        "seconds": scan.seconds,
    }


def _entry(entry: Entry) -> dict[str, Any]:
    return {**to_object(entry.result), "scan": counts(entry.seen)}
