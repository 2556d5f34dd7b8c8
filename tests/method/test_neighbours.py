from flakebot.method.neighbours import likeliest_files
from tests.support.trials import write


def test_a_file_that_shares_a_rare_name_comes_first_and_covered_ones_not_at_all(tmp_path):
    common = "import pytest\nimport shop\n\ndef test_it():\n    assert shop.total()\n"
    files = {
        "unit/test_own.py": common + "shop.RATES\n",
        "unit/test_near.py": common,
        "unity/test_a.py": common,
        "unity/z_test.py": "import shop\nshop.RATES.clear()\n" + common,
        "unity/helpers.py": "shop.RATES\n",
        "env/pyvenv.cfg": "",
        "env/lib/test_installed.py": "shop.RATES\n",
    }
    found = likeliest_files(write(tmp_path, files), "unit/test_own.py", ["unit"])
    assert found == ["unity/z_test.py", "unity/test_a.py"]
