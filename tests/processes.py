"""Runs Python in child processes."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run(*arguments, **environment):
    """The output of one process, which must succeed."""
    return run_together([arguments], **environment)[0]


def run_together(commands, timeout=300, cwd=ROOT, **environment):
    """Starts them all at once. One that hangs fails the test."""
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])  # cmcore may not be installed
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, str(number)) for number in range(len(commands))]
        processes = []
        try:
            for command, log in zip(commands, logs, strict=True):
                with log.open("w") as out, log.with_suffix(".err").open("w") as err:
                    words = [sys.executable, *map(str, command)]
                    processes.append(
                        subprocess.Popen(words, stdout=out, stderr=err, cwd=cwd, env=environment)
                    )
            for process, log in zip(processes, logs, strict=True):
                status = process.wait(timeout)
                assert status == 0, log.read_text() + log.with_suffix(".err").read_text()
        finally:
            for process in processes:
                process.kill()
                process.wait()
        return [log.read_text() for log in logs]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
