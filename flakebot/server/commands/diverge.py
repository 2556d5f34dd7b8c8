"""`diverge`: the first operation at which two runs of a test differ."""

from collections.abc import Sequence
from typing import ClassVar

from flakebot.model.errors import UserError
from flakebot.model.result import Progress
from flakebot.server.commands.experiment import Experiment
from flakebot.server.engines import checkouts
from flakebot.server.fleet.placement import LEAST_CORES, move_if_misplaced
from flakebot.server.jobs.task import Running
from flakebot.settings.project import ProjectSettings

# Importing a model can take longer than the whole budget, and one pair is the least that says anything.
FIRST_PAIR_GRACE = 300.0


class Diverge(Experiment):
    kind: ClassVar[str] = "command-diverge"

    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        # Their numerical imports would delay the first webhook.
        from flakebot.diverge.diverge import DivergeOptions, diverge
        from flakebot.render.divergence.markdown import to_markdown

        def watch(progress: Progress) -> None:
            job.progress = progress

        bot, base = job.bot, self.base(job.bot) if self.command.base else None
        if self.command.base and not base:
            raise UserError("`--base` is for a pull request. An issue has no change to compare")
        (subject,), left_out = self.subjects(job, project)
        config = self.config(project, subject.environment, base)
        if config.environment.executor != "local":
            raise UserError(
                f"the environment `{config.name}` runs on the repository's own runners, where `diverge` "
                "does not. Run `flakebot diverge` on such a machine, or name another with `--environment`"
            )
        options = DivergeOptions(grace=FIRST_PAIR_GRACE, profile=config.profile)
        mirror, branch = bot.mirror(self.repo), bot.default_branch(self.repo)
        move_if_misplaced(job, config)
        with (
            bot.member.cores(LEAST_CORES, job.check),
            checkouts(bot.workspaces, mirror, branch, config, job.stop) as (new, old, _),
        ):
            budget = config.profile.budget or FIRST_PAIR_GRACE
            found = diverge(new, old, subject.test, budget, options, watch=watch, stop=job.stop)
        return [to_markdown(bot.mask.within(found)), left_out]
