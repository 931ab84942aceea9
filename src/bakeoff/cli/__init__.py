"""The command line: it reads arguments, calls one workflow and shows what happens."""


def main() -> None:
    from bakeoff.cli.app import run

    run()
