"""Gathers the site's pages in one folder, adds the navigation, and runs Sphinx on them."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

# The pages that stand beside docs/, where readers of the repository look for them.
OUTER_PAGES = ["CHANGELOG.md", "THIRD_PARTY_NOTICES.md"]


def _table_of_contents(options: Iterable[str], entries: Iterable[str]) -> str:
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def _navigation(index: str) -> str:
    """Each section of the index is a part, with the pages that start the rows of its table."""
    parts = []
    for section in re.split(r"^## ", index, flags=re.M)[1:]:
        caption = section.partition("\n")[0]
        rows = re.findall(r"^\| \[(.+?)\]\(([\w-]+)\.md\) \|", section, re.M)
        if rows:
            entries = [f"{title.replace('`', '')} <{page}>" for title, page in rows]
            parts.append(_table_of_contents([":hidden:", f":caption: {caption}"], entries))
    return "".join(parts)


def _gather(root: Path, reference: Mapping[str, str]) -> dict[str, str]:
    """The text of each page by its file's name, with links for a folder that holds them all."""
    pages = {page.name: page.read_text() for page in (root / "docs").glob("*.md")}
    for outer in OUTER_PAGES:
        pages = {name: text.replace(f"](../{outer}", f"]({outer}") for name, text in pages.items()}
        pages[outer] = (root / outer).read_text().replace("](docs/", "](")
    pages["index.md"] += _navigation(pages["index.md"])
    pages["api.md"] += _table_of_contents([":titlesonly:"], reference)
    return pages | {f"{name}.md": text for name, text in reference.items()}


def build(root: Path, reference: Mapping[str, str], site: Path) -> bool:
    """Replaces `site`, and says whether Sphinx found nothing to warn of."""
    shutil.rmtree(site, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "docs")
        shutil.copytree(root / "docs", source)
        for name, text in _gather(root, reference).items():
            (source / name).write_text(text)
        options = ["--quiet", "--fail-on-warning", "--conf-dir", str(Path(__file__).parent)]
        folders = ["--doctree-dir", f"{scratch}/doctrees", str(source), str(site)]
        command = [sys.executable, "-m", "sphinx", *options, *folders]
        return subprocess.run(command, check=False).returncode == 0
