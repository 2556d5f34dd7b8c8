from flakebot.method.changed_tests import touched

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
