import base64
import random
import zlib
from dataclasses import replace

from flakebot.ci import sections
from flakebot.ci.claims import MAX_JSON, Claim, claim_line, read_claim
from flakebot.model.failure import Failure, Signature
from flakebot.model.trial import Tally
from flakebot.server.markers import defuse
from tests.support.results import FLAKE

FAILURE = Failure(Signature(FLAKE.test), "é\udcff")
CLAIM = Claim(((FAILURE, FLAKE),), blocks=False)


def read(*lines):
    return read_claim([f"2026-01-02T03:04:05.0000000Z {line}\n".encode() for line in lines], 7)


def packed(document):
    return f"flakebot-report v1 7 {base64.b64encode(zlib.compress(document)).decode()}"


def test_only_the_last_whole_line_for_this_run_counts():
    line, other = claim_line(CLAIM, 7), replace(CLAIM, blocks=True)
    assert read(claim_line(other, 7), line, claim_line(other, 8), f"E   {claim_line(other, 7)}") == CLAIM
    assert read("nothing") is None


def test_claims_that_cannot_be_true_are_left_out():
    for result in (replace(FLAKE, test="x"), replace(FLAKE, verdict=None), replace(FLAKE, head=Tally(2, 1))):
        assert read(claim_line(Claim(((FAILURE, result),), False), 7)) is None
    for document in (b"[" * 100_000, b'"' + b"a" * 2 * MAX_JSON + b'"', b"null", b"\xff"):
        assert read(packed(document)) is None


def test_a_damaged_claim_never_raises():
    dice, document = random.Random(1), zlib.decompress(base64.b64decode(claim_line(CLAIM, 7).split()[-1]))
    for _ in range(300):
        at = dice.randrange(len(document))
        found = read(packed(document[:at] + bytes([dice.choice(b'0-9"[]{},:xe')]) + document[at + 1 :]))
        assert found is None or len(found.failures) == 1


def test_sections_come_back_as_written_and_fit_the_limit():
    dice, words = random.Random(2), ["a", "\n\n", "<!-- flakebot:job-end -->", "é" * 900, "<!--", "-->"]
    for _ in range(100):
        texts = [defuse("".join(dice.choices(words, k=12))) for _ in range(dice.randrange(1, 6))]
        written = [sections.Section("j", f"p{n}", (n, 1), "0", n > 2, text) for n, text in enumerate(texts)]
        rest, found = sections.split(sections.join("rest", written, 10**6))
        assert (rest, set(found)) == ("rest", set(written))
        assert len(sections.join("rest", written, 3000)) <= 3000
