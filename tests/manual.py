"""Runs the Python examples of the manual."""

import re

from tests.processes import ROOT


def page_path(page):
    return ROOT / ("README.md" if page == "README" else f"docs/{page}.md")


def sections(page):
    """{heading: its Python blocks as one program}, for the headings that have any."""
    parts = re.split(r"^## (.*)\n", page_path(page).read_text("utf-8"), flags=re.MULTILINE)
    found = {
        heading: "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
        for heading, text in zip(["", *parts[1::2]], parts[::2], strict=True)
    }
    return {heading: code for heading, code in found.items() if code}


def run_section(page, heading, names):
    """Runs it among `names`, which stand for what the reader brings, and returns them."""
    names.setdefault("__name__", "example")
    exec(compile(sections(page)[heading], f"{page}: {heading}", "exec"), names)
    return names
