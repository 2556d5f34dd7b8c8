"""What the bot asks of a CI job, and what comes back. Fields may be added with a default.

The artifact `flakebot-ID` holds one JSON file. A trial's `number` is its place in the row of seeds that both
commits share, and its `failure` is a place in `failures`. The job is not trusted: only the first run with the
request's random id counts, and its artifact must hold the request's SHA-256.
"""

import base64
import hashlib
import json
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from flakebot.model.condition import Condition, Load, Threads, company
from flakebot.model.errors import CannotRun, UserError
from flakebot.model.failure import Failure, Signature
from flakebot.model.profile import Profile
from flakebot.model.question import Replay
from flakebot.model.result import Finding, Repro, Result
from flakebot.model.trial import Isolation, Order, Outcome, Seeds, Tally
from flakebot.reports.archive import BROKEN
from flakebot.server.engines import StoredScan
from flakebot.settings.project import Environment

FORMAT = 1
FILE_NAME = "flakebot-trials.json"
MAX_REQUEST = 60_000
"""GitHub takes 65,535 characters of inputs in all."""
MAX_BYTES = 16 * 2**20
MAX_TRIALS = 20_000

Action = Literal["search", "count", "soak", "sweep", "list"]
FAILING = (Outcome.FAILED, Outcome.CRASHED, Outcome.TIMED_OUT)


def _inside(name: str) -> str:
    path = PurePosixPath(name.partition("::")[0])
    if name.startswith(("-", "@")) or path.is_absolute() or ".." in path.parts or not name.isprintable():
        raise ValueError("must name a test or a path inside the project")
    return name


Name = Annotated[str, Field(max_length=4096), AfterValidator(_inside)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Plan(Message):
    """The trials that one commit's job chose, for the other's to repeat.

    It comes from a change's code and goes to base's job, so it can hold no variable, flag or probe.
    """

    runs: int = Field(ge=1, le=MAX_TRIALS)
    isolation: Isolation = Isolation.PROCESS
    order: Order = Order.ALONE
    scope: tuple[Name, ...] = ()
    siblings: tuple[Name, ...] = ()
    threads: int | None = Field(default=None, ge=1, le=1024)
    load: int = Field(default=0, ge=0, le=256)
    one_core: bool = False
    solo: bool = False
    amplifier: int | None = Field(default=None, ge=0)
    """Which of the runner's own amplifiers applies."""
    witness: Seeds | None = None
    """The seeds of a trial that failed."""

    def condition(self) -> Condition:
        return Condition(self.isolation, self.solo).plus(
            company(self.order, self.scope, self.siblings),
            Threads(self.threads) if self.threads else None,
            Load(self.load, self.one_core) if self.load else None,
        )


class ExecutorRequest(Message):
    format: int = FORMAT
    action: Action
    commit: str
    merge: str = ""
    """A commit that the workflow merges into it."""
    environment: Environment
    profile: Profile
    seed: int = 0
    """The counted trials' seeds follow from it, so both commits get the same."""
    test: str = ""
    signature: Signature | None = None
    replay: Replay = Replay()
    changed: tuple[str, ...] = ()
    explain: bool = False
    plan: Plan | None = None
    in_order: bool = False
    """Whether to count after the tests that CI runs first, too."""
    until_fail: bool = False
    selection: tuple[str, ...] = ()


class Attempt(Message):
    """One trial."""

    number: int = Field(ge=0, lt=MAX_TRIALS)
    """Its place in the request's row of seeds."""
    outcome: Outcome
    failure: int | None = Field(default=None, ge=0)
    """Its place in the reply's failures."""


class Reply(Message):
    """Written beside the code under test, which can therefore make it say anything."""

    format: int = FORMAT
    request: str
    """The digest of the request as it was sent."""
    error: str = ""
    plan: Plan | None = None
    """None if the search found no failure, and the trials are those that passed meanwhile."""
    trials: tuple[Attempt, ...] = Field(default=(), max_length=MAX_TRIALS)
    in_order: tuple[Attempt, ...] | None = Field(default=None, max_length=MAX_TRIALS)
    """The trials after the tests that CI runs first. None if the others cover that."""
    options: tuple[str, ...] = ()
    """Those of CI's options that the trials ran with."""
    inert: bool = False
    """Whether nothing there names or reads a changed file."""
    failures: tuple[Failure, ...] = Field(default=(), max_length=1000)
    """A search puts the one that it was after first."""
    absent: str = ""
    """Why the test did not run, in the trials in which it did not."""
    replayed: tuple[Signature, ...] = ()
    """How the witness's seeds failed."""
    passed: bool = False
    """Whether the test passed during the search, as CI runs it."""
    searched: Tally = Tally()
    as_ci: Tally | None = None
    bounds: tuple[tuple[str, float], ...] = ()
    findings: tuple[Finding, ...] = Field(default=(), max_length=20)
    ruled_out: tuple[str, ...] = Field(default=(), max_length=100)
    repro: Repro | None = None
    notes: tuple[str, ...] = Field(default=(), max_length=100)
    soak: Result | None = None
    sweep: StoredScan | None = None
    tests: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if any(len({trial.number for trial in row}) < len(row) for row in (self.trials, self.in_order or ())):
            raise ValueError("a trial is there twice")
        for trial in (*self.trials, *(self.in_order or ())):
            allowed = range(len(self.failures)) if trial.outcome in FAILING else (None,)
            if trial.failure not in allowed:
                raise ValueError(f"the outcome of trial {trial.number} does not go with its failure")
        arms = [arm.tally for finding in self.findings for arm in finding.contrast]
        others = (self.as_ci, self.repro and self.repro.checked, self.soak and self.soak.head)
        if not all(
            0 <= tally.failures <= tally.runs < 10**9 for tally in (self.searched, *arms, *others) if tally
        ):
            raise ValueError("a count is impossible")
        return self


def encode(request: ExecutorRequest, request_id: str) -> str:
    """In base64, so that no test id is ever read as an expression of the workflow's."""
    document = request.model_dump(mode="json") | {"id": request_id}
    text = base64.b64encode(zlib.compress(json.dumps(document).encode())).decode()
    if len(text) > MAX_REQUEST:
        raise CannotRun(f"the request for the CI job is over the limit of {MAX_REQUEST:,} characters")
    return text


def decode(text: str) -> ExecutorRequest:
    try:
        document = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), MAX_BYTES))
        _check_format(document, "the request")
        return ExecutorRequest.model_validate(document)
    except (ValueError, zlib.error, RecursionError) as error:
        raise UserError(f"this is not a request of flakebot's: {_problem(error)}") from None


def digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()


def read_reply(artifact: Path, sent: str) -> Reply:
    """Raises `CannotRun` unless the zip file holds a sound answer to the request that was `sent`."""
    try:
        with zipfile.ZipFile(artifact) as archive:
            member = archive.getinfo(FILE_NAME)
            if member.file_size > MAX_BYTES or member.compress_type > zipfile.ZIP_DEFLATED:
                raise ValueError(f"{FILE_NAME} is over {MAX_BYTES // 2**20} MiB, or not packed with deflate")
            with archive.open(member) as stream:
                document = json.loads(stream.read(MAX_BYTES))
        _check_format(document, "the artifact")
        reply = Reply.model_validate(document)
    except (*BROKEN, KeyError) as error:
        raise CannotRun(f"the CI job's artifact cannot be read: {_problem(error)}") from None
    if reply.request != digest(sent):
        raise CannotRun("the CI job's artifact answers another request")
    return reply


def _check_format(document: object, what: str) -> None:
    found = document.get("format") if isinstance(document, dict) else None
    if found != FORMAT:
        raise CannotRun(
            f"{what} is in format {found!r:.20}, and this flakebot reads format {FORMAT}; "
            "install the bot's own version in the workflow"
        )


def _problem(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()[:200]
    return str(error)[:200]
