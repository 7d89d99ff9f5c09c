"""Builds the manual as a site, and fails on a broken link or a page that the index leaves out."""

import sys
from pathlib import Path

from manual_site import building, reference

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    site = ROOT / "build/site"
    if not building.build(ROOT, reference.pages(), site):
        sys.exit("error: the site has the faults above. Its pages are copies of those in docs/.")
    print(f"Built {site / 'index.html'}")


if __name__ == "__main__":
    main()
