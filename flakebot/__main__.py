"""The `flakebot` program."""

import sys


def main() -> None:
    # Every green CI run would pay for loading the argument parser, which has nothing to parse here.
    if sys.argv[1:3] == ["run", "--"] and sys.argv[3:]:
        from flakebot.step.run import StepOptions, run

        sys.exit(run(sys.argv[3:], StepOptions()))

    from flakebot import cli

    cli.main()


if __name__ == "__main__":
    main()
