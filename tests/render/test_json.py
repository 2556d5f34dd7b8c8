import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest

from flakebot.model.result import Bin, Forecast, Result
from flakebot.model.trial import Tally
from flakebot.render.json import to_json
from tests.support.results import AWKWARD, ERRORS, FLAKE, TEST, saying


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_promised_keys():
    document = strictly(to_json([FLAKE]))
    promised = {
        "test": TEST,
        "verdict": "flake",
        "causes": ["tolerance"],
        "head": {"runs": 2000, "failures": 52},
        "base": {"runs": 2000, "failures": 49},
        "suggested_tolerance": 0.15,
        "repro": FLAKE.repro.command,
        "loosened": False,
        "blocks": False,
    }
    assert document["schema"] == 1
    assert {key: document["results"][0][key] for key in promised} == promised
    assert document["results"][0]["intervals"]["head"] == pytest.approx([0.01948, 0.03396], abs=1e-5)


def test_a_soak_has_the_same_keys():
    soak, triage = strictly(to_json([Result(TEST, head=Tally(0, 5)), FLAKE]))["results"]
    assert soak.keys() == triage.keys()
    assert (soak["verdict"], soak["base"], soak["repro"], soak["causes"]) == (None, None, None, [])


def test_what_json_cannot_say_is_null():
    histogram, forecasts = (Bin(1, math.inf, 2),), (Forecast(1, math.nan, math.inf),)
    errors = replace(ERRORS, suggested=math.nan, histogram=histogram, forecasts=forecasts)
    result = replace(FLAKE, findings=(replace(FLAKE.findings[0], errors=errors),))
    (written,) = strictly(to_json([result]))["results"]
    assert written["suggested_tolerance"] is None
    assert written["findings"][0]["errors"]["histogram"] == [{"low": 1, "high": None, "count": 2}]


def test_text_comes_back_unchanged():
    written = to_json(map(saying, AWKWARD))
    assert written.isascii()
    assert [result["repro"] for result in strictly(written)["results"]] == AWKWARD


def test_piped_output_loads_no_library():
    script = """
import sys
from flakebot.render import json, progress
with progress.live_progress() as watch:
    watch(None)
print({"rich", "jinja2", "pydantic"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
