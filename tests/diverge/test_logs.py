import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.diverge.compare import compare_paths
from flakebot.diverge.logs.readings import read_log
from flakebot.diverge.logs.records import records
from flakebot.diverge.results import Origin, Tolerance
from flakebot.model.errors import UserError


def log(*losses, start=0):
    return "".join(f"step {step} loss {loss}\n" for step, loss in enumerate(losses, start))


@pytest.fixture
def compare(tmp_path):
    def run(a, b, metrics=(), **tolerance):
        for name, content in (("a", a), ("b", b)):
            for file, text in content.items() if isinstance(content, dict) else [("", content)]:
                (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name / file).write_text(text)
        return compare_paths(tmp_path / "a", tmp_path / "b", Tolerance(**tolerance), metrics)[0]

    return run


@pytest.mark.parametrize(
    "text",
    [
        "step 1000 loss 2.31",
        "Step: 1,000 | Loss: 2.31 | 12.5 ms | 1234 tok/s",
        "STEP=1000, LOSS=2.31e+00",
        "step=1000,loss=2.31,lr=1e-4",
        "loss 2.31 at step 1000",
        "iter 1000: loss 2.3100, time 103.20ms, mfu 3.10%",
        "2024-03-01 12:00:01,123 - train - INFO - step 1000/5000 loss: 2.31",
        "2024-03-01T12:00:01.5Z INFO:root:global_step=1000 loss=2.31",
        "I0301 12:00:01.123456 4242 train.py:88] step 1000 loss 2.31.",
        "Epoch [3/10], Step [1000/6000], Loss: 2.31",
        "Epoch: [3][1000/5000]\tTime 0.3 (0.4)\tLoss 2.31 (2.5)",
        "[step 1000] loss=tensor(2.3100, grad_fn=<MeanBackward0>)",
        "step:1000/5000 loss:2.31 train_time:512ms",
        "step #1000 - loss is 2.31",
        "step 1000\nloss 2.31",
        "step 1000 loss 2,31",
        "\x1b[32mstep\x1b[0m    1000  \x1b[31mloss:\x1b[0m  2.31",
        " iteration     1000/  5000 | elapsed time per iteration (ms): 120.1 | loss: 2.310000E+00 |",
        "{'loss': '2.31', 'step': 1000}",
        '{"step": 1000, "loss": 2.31, "note": "lr 3", "done": false}',
        'INFO {"Step": 1000, "metrics": {"Loss": 2.31}}',
        '{"level": "info", "message": "step 1000 loss 2.31"}',
        '{"step": 1000, "name": "loss", "value": 2.31}',
        '{\n"best": 1, "log_history": [\n{"step": 1000, "loss": 2.31}]}',
        "step,loss\n1000,2.31",
        "\ufeffRun of Monday\r\n\r\n Step , Loss \r\n,\r\n1000.0 , 2.31\r\n",
        'sep=;\n"Step";"Loss"\n1.000;2,31',
        ",loss,global_step\n0,2.31,1000",
        "step\tmetric\tvalue\n1000\tloss\t2.31",
        "step   loss\n1000   2.31",
        "| step | loss |\n|---|---|\n| 1000 | 2.31 |",
    ],
)
def test_spellings(tmp_path, text):
    (tmp_path / "log").write_bytes(text.encode())
    found = [
        (slot.step, got.value) for slot, got in read_log(tmp_path / "log").items() if slot.metric == "loss"
    ]
    assert found == [(1000, 2.31)]


@pytest.mark.parametrize("prefix", ["[rank3]:", "[Rank 3/8]", "rank=3", "rank_3 |", "(RANK: 3)"])
def test_ranks(tmp_path, prefix):
    (tmp_path / "log").write_text(f"{prefix} step 1 train loss 2 val/loss -inf")
    assert [slot[1:4] for slot in read_log(tmp_path / "log")] == [(3, "train_loss", 1), (3, "val_loss", 1)]


def test_first_worst_and_summary(compare):
    comparison = compare(log(4, 3, 2, 1), log(4, 3.001, 2.5, 1.1), atol=0.01)
    assert (comparison.first.place.step, comparison.first.gap.max_abs, comparison.first.gap.max_rel) == (
        2,
        0.5,
        0.2,
    )
    assert (comparison.worst, comparison.compared, comparison.mismatches) == (comparison.first, 4, 2)


def test_a_gap_of_exactly_the_tolerance_agrees(compare):
    assert compare(log(2.3), log(2.31), atol=0.01).first is None
    assert compare(log(100), log(101), rtol=0.01).first is None
    assert compare(log(1.0), log(1.0000000000000002)).first


@pytest.mark.parametrize("odd", ["nan", "NaN", "inf", "-Infinity"])
def test_not_finite_on_one_side_is_a_mismatch(compare, odd):
    assert compare(log(1, 2), log(1, odd), atol=1e9, rtol=1).first.place.step == 1
    both = compare(log(1, odd), log(1, odd))
    assert (both.first, len(both.flaws)) == (None, 2)


def test_a_missing_step_rank_file_or_loss_is_a_mismatch(compare):
    whole = {"rank0.log": log(1, 2), "rank1.log": log(1, 2)}
    first = compare(whole, {"rank0.csv": "step,loss\n0,1\n1,2"}).first
    assert (first.origin, first.place.rank) == (Origin.MISSING, 1)
    assert compare(whole, {"rank1.log": log(1)}).first.gap.detail.endswith("b has no step 1")
    assert compare(whole, {"rank1.log": log(1, 2) + "step 1 val_loss 3"}).first.place.name == "val_loss"


def test_ranks_may_interleave_in_any_order(compare):
    lines = ["rank 0 step 1 loss 1\n", "rank 1 step 1 loss 2\n"]
    assert compare("".join(lines), "".join(reversed(lines))).first is None
    assert compare("".join(lines), lines[0]).first.gap.detail.endswith("has no rank 1")


def test_steps_that_start_over_are_kept_apart(compare):
    first = compare(log(9, 8) + log(7, 6), log(9, 8.5) + log(7.5, 6)).first
    assert (first.place.step, first.place.line) == (1, 2)


def test_logs_with_no_steps_go_by_epoch_or_by_line(compare):
    assert compare("epoch 7 loss 1", "epoch 7 loss 2").first.place.step == 7
    line = "{'loss': %s, 'epoch': 0.5}\n"
    assert compare(line % 1 + line % 2, line % 1 + line % 3).first.place.step == 2


def test_time_is_left_out_unless_asked_for(compare):
    a, b = (f"step 1 | loss 2 | step time {n} | tokens/s {n} | {n} ms | peak used: {n} MB" for n in (3, 4))
    comparison = compare(a, b)
    assert (comparison.first, comparison.compared) == (None, 1)
    assert "`step_time`" in comparison.notes[0]
    assert compare(a, b, metrics=["Step Time"]).first.gap.max_abs == 1


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ("", "", "nothing to compare"),
        ("hello 3", "hello 3", "nothing to compare"),
        ("step,loss\n", log(1), "nothing to compare"),
        (log(1), log(1, start=5), "nothing to compare"),
        ("step 1 time 3", "step 1 time 3", "nothing to compare"),
        ("step,loss\n1,2\n2,oops", log(1), "line 3: 'oops' under 'loss'"),
        ("step,loss\n1,2,5", log(1), "3 cells under a header of 2"),
        ("s\0t\0", log(1), "UTF-8"),
    ],
)
def test_errors(compare, a, b, message):
    with pytest.raises(UserError, match=message):
        compare(a, b)


@given(st.integers(0, 10**9), st.floats(allow_nan=False), st.sampled_from([" ", "=", ": ", " = "]))
def test_any_printed_float_is_read_back(step, loss, between):
    (record,) = records(f"step{between}{step} loss{between}{loss!r}\n", "log")
    assert record.numbers == {"step": step, "loss": loss}


@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "step",
                    "loss",
                    "rank",
                    "1",
                    "2.5",
                    "nan",
                    "e",
                    ",",
                    ";",
                    '"',
                    "{",
                    "}",
                    "[",
                    ":",
                    "=",
                    "/",
                    "-",
                    "|",
                ],
                " ",
                "\n",
            ]
        )
    )
)
def test_any_text_is_read_or_refused(parts):
    try:
        found = list(records("".join(parts), "log"))
    except UserError as error:
        assert "line" in str(error)
    else:
        assert all(type(value) is float for record in found for value in record.numbers.values())


def test_the_command(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "flakebot", "compare", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "a").write_text(log(3, 2, 1))
    (tmp_path / "<b>$^$").write_text(log(3, 2.5, "nan"))
    done = run("a", "<b>$^$", "--json", "--plot", "gap.png", "--html", "gap.html")
    result = json.loads(done.stdout)["results"][0]
    assert (done.returncode, result["first"]["step"], result["first"]["max_abs"]) == (1, 1, 0.5)
    assert (result["worst"]["step"], result["worst"]["max_abs"]) == (2, None)
    assert (tmp_path / "gap.png").read_bytes().startswith(b"\x89PNG")
    assert "&lt;b&gt;" in (tmp_path / "gap.html").read_text()
    assert (run("a", "a").returncode, run("a", "a", "--atol", "nan").returncode) == (0, 2)
