"""Starts the `cmcore` command. It stands outside the package, to see a Ctrl-C during its import."""


def main() -> int:
    try:
        from cmcore._cli import main as run
    except KeyboardInterrupt:
        return 130
    return run()
