"""What a Gitea's version says that it can do."""

import re
from dataclasses import dataclass

from flakebot.forges.errors import Unsupported

# The first whose API has workflow runs and their jobs.
OLDEST = (1, 25)


@dataclass(frozen=True, slots=True)
class GiteaVersion:
    text: str

    @property
    def number(self) -> tuple[int, int]:
        """A build that states none is trusted with no more than the oldest."""
        found = re.match(r"v?(\d{1,4})\.(\d{1,4})", self.text)
        return (int(found[1]), int(found[2])) if found else OLDEST

    @property
    def is_forgejo(self) -> bool:
        """It calls itself `13.0.5+gitea-1.22.0`."""
        return "+gitea-" in self.text

    @property
    def limits_job_tokens(self) -> bool:
        return not self.is_forgejo and self.number >= (1, 26)

    @property
    def links_runs_by_id(self) -> bool:
        return self.number >= (1, 26)

    def check(self) -> None:
        needed = "the bot needs Gitea {}.{} or later".format(*OLDEST)
        if self.is_forgejo:
            name = self.text.partition("+")[0]
            raise Unsupported(f"this is Forgejo {name}, whose API for CI runs is not Gitea's; {needed}")
        if self.number < OLDEST:
            raise Unsupported(f"this is Gitea {self.text}, which has no API for CI runs; {needed}")
