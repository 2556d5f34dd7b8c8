import pytest

from flakebot.method.changed_tests import affected, touched

BEFORE = """
def helper():
    return 1

def test_a():
    assert helper()

@mark.parametrize("n", [1])
def test_b(n):
    assert n
"""
TESTS = ["t.py::test_a", "t.py::test_b[1]"]


def test_only_the_edited_test_is_touched_and_its_decorator_is_part_of_it():
    assert touched(TESTS, BEFORE, BEFORE.replace("assert helper()", "assert 2")) == TESTS[:1]
    assert touched(TESTS, BEFORE, BEFORE.replace("[1]", "[1, 2]")) == TESTS[1:]


def test_a_new_file_or_an_edited_helper_touches_all():
    assert (
        touched(TESTS, "", BEFORE) == touched(TESTS, BEFORE, BEFORE.replace("return 1", "return 2")) == TESTS
    )


def test_deleting_a_test_touches_no_other():
    assert touched(TESTS[:1], BEFORE, BEFORE.partition("@")[0]) == []


def test_compiled_tests_are_found_by_name():
    assert touched(["tests::adds", "other::far"], "", "#[test]\nfn adds() {}\n") == ["tests::adds"]
    assert touched(["shop/cart.TestSum"], "", "func TestSum(t *testing.T) {}\n") == ["shop/cart.TestSum"]


ONE, TWO, OTHER = "a/test_a.py::test_one", "a/test_a.py::test_two", "b/test_b.py::test_other"
OLD = {
    "a/test_a.py": "from shop import (\n    cart,\n)\ndef test_one(): pass\ndef test_two(): pass\n",
    "b/test_b.py": "import shop.prices\ndef test_other(): cart = 1\n",
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"a/test_a.py": OLD["a/test_a.py"].replace("two(): pass", "two(): 1")}, [TWO]),
        ({"b/conftest.py": ""}, [OTHER]),
        ({"conftest.py": ""}, [ONE, TWO, OTHER]),
        ({"shop/cart.py": ""}, [ONE, TWO]),
        ({"shop/__init__.py": ""}, [ONE, TWO, OTHER]),
        ({"README.md": "cart"}, []),
    ],
)
def test_a_branch_touches_the_tests_that_it_edits_sets_up_or_gives_a_module(change, expected):
    assert affected([ONE, TWO, OTHER], list(change), lambda p: OLD.get(p, ""), (OLD | change).get) == expected
