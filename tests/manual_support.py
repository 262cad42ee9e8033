"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text("utf-8")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
FENCED = re.compile(r"^ *```(\w+)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for kind, text in FENCED.findall(PAGES[page]) if kind == language]


def lines_of(block):
    """A shell's commands, without their comments."""
    joined = re.sub(r"\|\n +", "| ", block)
    return list(filter(None, (re.sub(r"(^| +)#.*", "", line) for line in joined.splitlines())))
