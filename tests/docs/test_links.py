"""Check that relative links, anchors and references to the manual resolve."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE_PATTERNS = ("*.md", "docs/*.md", "egs/*/README.md", "tests/**/*.md")
PAGES = sorted(path for pattern in PAGE_PATTERNS for path in ROOT.glob(pattern))
SOURCE_PATTERNS = (
    *("avsr/**/*.py", "benchmarks/**/*.py", "local/**/*.py", "tests/**/*.py"),
    *("benchmarks/**/*.sh", "egs/*/*.sh", "local/*.sh", "utils/*.sh"),
    *("egs/*/conf/**/*.yaml", "utils/conf/*.yaml"),
)


def read_without_code_blocks(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def get_anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.+)$", read_without_code_blocks(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_broken_links(page: Path) -> list[str]:
    text = read_without_code_blocks(page)
    targets = re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r"(?m)^\[[^]]+\]: (\S+)$", text)
    broken_links = []
    for target in targets:
        if re.match(r"\w+:", target):  # an absolute URL
            continue
        relative_path, _, anchor = target.partition("#")
        path = page.parent / relative_path if relative_path else page
        if not path.exists() or (anchor and anchor not in get_anchors(path)):
            broken_links.append(target)
    return broken_links


def test_find_broken_links_reports_missing_files_and_anchors(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n```\n# comment\n```\n"
        "[a](#a-title) [b](page.md#a-title) [c](#comment) [d](missing.md)\n\n[e]: page.md#missing\n"
    )
    assert find_broken_links(page) == ["#comment", "missing.md", "page.md#missing"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    assert find_broken_links(page) == []


def test_readme_links_to_every_page():
    linked_names = re.findall(r"\(docs/([\w-]+\.md)", read_without_code_blocks(ROOT / "README.md"))
    assert set(linked_names) == {page.name for page in ROOT.glob("docs/*.md")}


def test_source_files_refer_to_existing_pages():
    broken_references = [
        (str(path.relative_to(ROOT)), reference)
        for pattern in SOURCE_PATTERNS
        for path in ROOT.glob(pattern)
        for reference in re.findall(r"docs/[\w-]+\.md", path.read_text(encoding="utf-8"))
        if not (ROOT / reference).exists()
    ]
    assert broken_references == []
