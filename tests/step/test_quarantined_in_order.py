from tests.support.ci_job import Job

BASE = {
    "state.py": "SEEN = []\n",
    "test_a.py": "def test_first():\n    pass\n",
    "test_b.py": "from state import SEEN\ndef test_listed():\n    assert not SEEN\n",
    ".flakebot-quarantine.toml": '[[quarantine]]\ntest = "test_b.py::test_listed"\nuntil = 2999-01-01\n',
}
POLLUTER = {"test_a.py": "from state import SEEN\ndef test_first():\n    SEEN.append(1)\n"}


def test_a_quarantined_test_that_passes_alone_still_catches_a_new_polluter(tmp_path):
    step = Job(tmp_path, BASE, POLLUTER).run()
    assert (step.status, step.verdicts) == (1, {"test_listed": "regression"})
    assert "failed every retry" in step.summary
