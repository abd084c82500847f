"""Runs the manual's examples. `python -m tests.manual PAGE FILE FOLDER` keeps a file of theirs."""

import collections
import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tests.processes import ROOT

PAGES = ["README", *sorted(path.stem for path in ROOT.glob("docs/*.md"))]
FOR_DEVELOPERS = ("architecture", "performance")


def page_path(page):
    """`page` is the name of one of today's, or the path of a released one's programs."""
    if isinstance(page, Path):
        return page
    return ROOT / ("README.md" if page == "README" else f"docs/{page}.md")


def sections(page):
    """{heading: its Python blocks as one program}, for the headings that have any."""
    parts = re.split(r"^## (.*)\n", page_path(page).read_text("utf-8"), flags=re.MULTILINE)
    found = {
        heading: "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
        for heading, text in zip(["", *parts[1::2]], parts[::2], strict=True)
    }
    return {heading: code for heading, code in found.items() if code}


def released(name):
    return sorted(ROOT.glob(f"tests/released/*/programs/{name}.txt"))


def run_section(page, heading, names):
    """Runs it among `names`, which stand for what the reader brings, and returns them.

    A line that ends in `# prints X` must itself print X, and nothing else.
    """
    code, printed = sections(page)[heading], collections.defaultdict(io.StringIO)

    def print_and_note(*values):
        print(*values)
        print(*values, file=printed[sys._getframe(1).f_lineno])

    names.setdefault("__name__", "example")
    names["print"] = print_and_note
    exec(compile(code, f"{page}: {heading}", "exec"), names)
    for number, line in enumerate(code.splitlines(), 1):
        if claim := line.partition("  # prints ")[2]:
            assert printed[number].getvalue() == f"{claim}\n", line
    return names


if __name__ == "__main__":
    _, wanted, file, folder = sys.argv
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            shared = {}
            for title in sections(wanted):
                run_section(wanted, title, shared)
        shutil.copy(Path(scratch, file), folder)
