"""Takes the README's picture of the demo's page: `python -m examples.screenshot PAGE PICTURE`."""

import sys
from pathlib import Path

from benchmarks.browser import chromium

if __name__ == "__main__":
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1180, "height": 1085})
        page.goto(Path(sys.argv[1]).resolve().as_uri())
        page.click("#confusions button")
        page.screenshot(path=sys.argv[2])
