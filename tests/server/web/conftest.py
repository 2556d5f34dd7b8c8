import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
import uvicorn
from fastapi import FastAPI

from flakebot.ci.cases import CaseState
from flakebot.model.result import Progress
from flakebot.model.trial import Tally
from flakebot.server.web.routes import add_dashboard
from flakebot.settings.bot import BotSettings
from flakebot.store import Store
from flakebot.store.jobs import JobState
from tests.support.history import Scribe
from tests.support.results import AWKWARD, FLAKE, TEST, saying
from tests.support.world import until


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The dashboard on loopback, with some history, behind a proxy's path."""
    password = "correct horse"
    settings = BotSettings(
        forge="gitea",
        url="https://forge.invalid",
        token="token",
        repos="owner/shop,owner/lab",
        data=tmp_path_factory.mktemp("data"),
        dashboard_password=password,
    )
    store = Store(settings.database)
    shop, lab, gone = (Scribe(store, f"owner/{name}") for name in ("shop", "lab", "gone"))
    for index in range(70):
        shop.run(*[TEST] * (index % 20 == 3), passed=[TEST])
    shop.result(FLAKE, shop.run(TEST, pull=7, seconds=600))
    shop.issue(FLAKE, 1)
    shop.issue(replace(FLAKE, test="test_cured"), 2, CaseState.CLOSED)
    shop.run("test_rerun", retried=True)
    awkward = saying("\n".join(AWKWARD).replace("\0", "").replace("\ud800", "").replace("\x1b[0m", ""))
    lab.issue(awkward, 1)
    lab.job(awkward.test, note=awkward.test, state=JobState.ERROR, ended_at=lab.now)
    gone.issue(replace(FLAKE, test="test_private"), 1)
    gone.job("test_private")
    progress = Progress(TEST, "counting", Tally(3, 40), None, 0.25)
    job = shop.job("Triage of a run", number=7, state=JobState.RUNNING, progress=progress)

    bot, proxy = FastAPI(), FastAPI()
    add_dashboard(bot, store, settings)
    proxy.mount("/flakes", bot)
    server = uvicorn.Server(uvicorn.Config(proxy, port=0, log_level="warning", log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    until(lambda: server.started, "the dashboard")
    url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}/flakes/dashboard/"
    yield SimpleNamespace(
        url=url, password=password, settings=settings, store=store, job=job, awkward=awkward
    )
    server.should_exit = True
    thread.join()
    store.close()
