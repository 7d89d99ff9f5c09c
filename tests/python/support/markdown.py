"""Reads the code blocks, links and anchors of a Markdown page, as a Git host shows them."""

import collections
import re
import textwrap

FENCE = re.compile(r"^( *)```(\S*)\n(.*?)^\1```$", re.M | re.S)


def fenced_blocks(text):
    """Each block's language and code. A block within a list loses its indentation."""
    return [(language, textwrap.dedent(code)) for _, language, code in FENCE.findall(text)]


def blocks_of(page, language):
    return [code for named, code in fenced_blocks(page.read_text()) if named == language]


def links_of(page):
    """The targets of its links and pictures, in Markdown or in HTML."""
    prose = re.sub(r"`[^`]*`", "code", FENCE.sub("", page.read_text()))
    found = re.findall(r'\]\(([^)\s]+)\)|\b(?:href|src)="([^"]+)"', prose)
    return [markdown or html for markdown, html in found]


def anchors_of(page):
    """A heading's anchor is in lower case, with no punctuation. A repeated one is numbered."""
    seen = collections.Counter()
    for heading in re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M):
        words = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    for link in links_of(page):
        if re.match(r"\w+:", link):
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link
