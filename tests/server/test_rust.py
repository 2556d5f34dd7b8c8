"""A Rust failure through the whole bot: Gitea, a real log, the sandbox and the engine."""

import subprocess

from flakebot.server.context import open_bot
from flakebot.settings.bot import BotSettings
from tests.support.programs import need
from tests.support.trials import CARGO_TOML, write

CRATE = {
    ".flakebot.toml": "[profiles.default]\nbudget = 600\njobs = 2\n",
    "Cargo.toml": CARGO_TOML,
    "src/lib.rs": "pub fn area(side: f32) -> f32 { side * side }\n",
    "tests/shapes.rs": "#[test]\nfn square() {\n    assert_eq!(demo::area(3.0), 9.0);\n}\n",
}
CHANGE = {"src/lib.rs": "pub fn area(side: f32) -> f32 { side + side }\n"}


def test_a_regression_is_found_from_cargos_log_alone(gitea_world, start_bot, tmp_path):
    need("bwrap")
    world, crate = gitea_world, write(tmp_path / "ci", CRATE | CHANGE)
    command = [need("cargo"), "test", "--tests", "--color=always"]
    ci = subprocess.run(command, cwd=crate, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    bot = start_bot(world)
    bot.stop()
    real = open_bot(BotSettings(**bot.settings))
    bot.lab = real.engines
    bot.start()
    try:
        world.commit(CRATE)
        pull = world.open_pull(CHANGE)
        world.end_ci(pull.sha, log=ci.stdout)
        bot.read(pull.sha)
    finally:
        real.close()

    (said,) = world.bot_said(pull.number)
    assert "`regression`" in said and "square" in said
    assert "cargo test --test shapes -- --exact square" in said
    assert world.status(pull.sha).state == "failure"
