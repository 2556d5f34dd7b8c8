"""The SVG plot of two runs, and what happens without matplotlib."""

import math
import subprocess
import sys
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from flakebot.diverge.results import Curve, RunComparison, Tolerance
from flakebot.render.divergence.charts import chart_columns
from flakebot.render.divergence.svg import to_svg

WITHOUT_MATPLOTLIB = "import sys; sys.modules['matplotlib'] = None; from flakebot.cli import main; main()"


def drawn(a, b, name="loss", **more):
    curve = Curve(name=name, steps=tuple(range(len(a))), a=tuple(a), b=tuple(b))
    comparison = RunComparison(("a", "b"), len(a), curves=(curve,), **more)
    return ElementTree.fromstring(to_svg(chart_columns(comparison)))


def strokes(picture):
    lines = (each.get("points").split() for each in picture.iterfind(".//{*}polyline"))
    return [[tuple(map(float, point.split(","))) for point in line] for line in lines]


def test_curves_break_where_a_value_is_missing_and_gaps_are_logarithmic():
    first, *second, gap, _ = strokes(drawn([0, 0, 0, 0, 10], [0, 1, 10, None, 10]))
    assert first == [(0, 170), (180, 170), (360, 170), (540, 170), (720, 0)]
    assert second == [[(0, 170), (180, 153), (360, 0)], [(720, 0)]]
    assert gap == [(0, 170), (180, 85), (360, 0)]


def test_a_long_curve_is_thinned_and_keeps_its_one_spike():
    spiked = strokes(drawn([0] * 5000, [step == 1234 for step in range(5000)]))[1]
    assert len(spiked) < 800 and [down for _, down in spiked].count(0) == 1


def test_a_name_stays_text():
    picture = drawn([1, 2], [1, 3], "<script>&\0\uffff")
    assert picture.find(".//{*}text").text.startswith("<script>&\\x00")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.none() | st.floats(), st.none() | st.floats()), max_size=5), st.floats(0, 9))
def test_any_numbers_are_drawn_inside_the_chart(pairs, rtol):
    picture = drawn([a for a, _ in pairs], [b for _, b in pairs], tolerance=Tolerance(rtol=rtol))
    points = [point for line in strokes(picture) for point in line]
    assert len(points) >= sum(value is not None and math.isfinite(value) for pair in pairs for value in pair)
    assert all(0 <= across <= 720 and 0 <= down <= 170 for across, down in points)


def test_only_png_and_pdf_need_matplotlib_and_say_so_before_any_work(tmp_path):
    def compare(*arguments):
        command = [sys.executable, "-c", WITHOUT_MATPLOTLIB, "compare", "a", "a", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "a").write_text("step 0 loss 3\nstep 1 loss 2\n")
    refused = compare("--plot", "gap.png")
    assert (refused.returncode, refused.stdout) == (2, "") and "pip install matplotlib" in refused.stderr
    assert compare("--plot", "gap.svg", "--html", "gap.html").returncode == 0
    assert len(strokes(ElementTree.parse(tmp_path / "gap.svg"))) == 3
    assert (tmp_path / "gap.html").read_text().count("<polyline") == 3
