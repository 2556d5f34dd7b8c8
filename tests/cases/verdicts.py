"""Real faults that look like flakes, and sound tests that flakebot's own machinery could fail."""

from tests.cases.case import Case

COIN = "import random\n\ndef flip():\n    return random.random() < {}\n"
FLIPS = "from coin import flip\n\ndef test_it():\n    assert not flip()\n"

CASES = [
    Case(
        "rate-rises",
        {"unseeded-rng"},
        {"coin.py": COIN.format(0.02), "test_it.py": FLIPS},
        {"coin.py": COIN.format(0.2)},
        verdict="new-flake",
    ),
    Case(
        "new-test-is-flaky",
        {"unseeded-rng"},
        {"coin.py": COIN.format(0.2)},
        {"test_it.py": FLIPS},
        verdict="new-flake",
    ),
    Case(
        "flaky-test-catches-another-fault",
        {"unseeded-rng"},
        {
            "coin.py": COIN.format(0.3) + "\ndef bent():\n    return False\n",
            "test_it.py": FLIPS.replace("flip\n", "flip, bent\n") + "    assert not bent()\n",
        },
        {"coin.py": COIN.format(0.3) + "\ndef bent():\n    return random.random() < 0.1\n"},
        verdict="new-flake",
    ),
    Case(
        "change-removes-the-earlier-test",
        set(),
        {
            "state.py": "READY = []\n",
            "test_a.py": "from state import READY\n\ndef test_prepare():\n    READY.append(1)\n",
            "test_it.py": "from state import READY\n\ndef test_it():\n    assert READY\n",
        },
        {"test_a.py": None},
        verdict="regression",
    ),
    Case(
        "no-longer-imports",
        set(),
        {"coin.py": COIN.format(0), "test_it.py": FLIPS},
        {"coin.py": "def flip(:\n"},
        verdict="regression",
    ),
    Case(
        "now-crashes",
        set(),
        {"coin.py": COIN.format(0), "test_it.py": FLIPS},
        {"coin.py": "import os\n\ndef flip():\n    os._exit(3)\n"},
        verdict="regression",
    ),
    Case("always-failed", set(), {"coin.py": COIN.format(1), "test_it.py": FLIPS}, verdict="broken"),
    Case(
        "decoy-seeded-at-import",
        set(),
        {
            "test_it.py": """
            import random
            random.seed(1)

            def test_it():
                assert random.random() < 0.2
            """
        },
        verdict="not-reproduced",
    ),
    Case(
        "decoy-leaves-state-and-files",
        set(),
        {
            "test_it.py": """
            import os
            SEEN = []

            def test_it():
                SEEN.append(1)
                os.mkdir("output")
                assert SEEN == [1]
            """
        },
        verdict="not-reproduced",
    ),
]
