"""The `flakebot` program."""

import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit(_on_windows(sys.argv[1:]))

    # Every green CI run would pay for loading the argument parser, which has nothing to parse here.
    if sys.argv[1:3] == ["run", "--"] and sys.argv[3:]:
        from flakebot.step.run import StepOptions, run

        sys.exit(run(sys.argv[3:], StepOptions()))

    from flakebot import cli

    cli.main()


def _on_windows(arguments: list[str]) -> int:
    """A step that a matrix shares with Windows still runs its tests there."""
    import shutil
    import subprocess

    from flakebot.model.platforms import NOT_ON_WINDOWS

    print(f"flakebot: {NOT_ON_WINDOWS}.", file=sys.stderr, flush=True)
    if arguments[:1] != ["run"] or "--" not in arguments[:-1]:
        return 2
    program, *rest = arguments[arguments.index("--") + 1 :]
    print("flakebot: running the command as it is, with no triage.", file=sys.stderr, flush=True)
    try:
        return subprocess.call([shutil.which(program) or program, *rest])
    except OSError as error:
        print(f"flakebot: cannot run {program}: {error.strerror}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    main()
