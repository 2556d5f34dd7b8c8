"""The bot's record: CI history, results, issues and jobs, on SQLite or PostgreSQL."""

from flakebot.store.cases import Cases
from flakebot.store.database import Database
from flakebot.store.jobs import Jobs
from flakebot.store.notes import Heads, Notes
from flakebot.store.results import Results
from flakebot.store.runs import Runs
from flakebot.store.workers import Workers


class Store:
    """Opens the database and brings its tables up to date. Safe to share between threads."""

    def __init__(self, url: str) -> None:
        self.db = Database(url)
        self.db.migrate()
        self.runs = Runs(self.db)
        self.results = Results(self.db)
        self.cases = Cases(self.db)
        self.jobs = Jobs(self.db)
        self.heads = Heads(self.db)
        self.notes = Notes(self.db)
        self.workers = Workers(self.db)

    def close(self) -> None:
        self.db.engine.dispose()
