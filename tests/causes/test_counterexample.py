import datetime
import decimal
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakebot.causes.counterexample import as_code

VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.dates() | st.decimals(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(VALUES)
def test_an_example_is_written_as_code_that_gives_it_back(value):
    code = as_code({"x": repr(value)})
    assert code.isascii()
    given_back = eval(f"dict({code})", {"math": math, "datetime": datetime, "decimal": decimal})
    assert repr(given_back["x"]) == repr(value)


@pytest.mark.parametrize(
    "arguments",
    [{"x": "Point(1, 2)"}, {"x": "<Row at 0x1>"}, {"x": "print(1)"}, {"x": "''.join([])"}, {"x=1, y": "2"}],
)
def test_only_plain_data_gets_into_a_repro(arguments):
    assert as_code(arguments) == ""
