"""The manual's examples run, page by page, in an empty folder, and its links lead somewhere."""

import re

import pytest

from tests.conftest import ROOT
from tests.docs.examples import BLOCK, pages_of, run_blocks

PAGES = [*pages_of(ROOT), ROOT / "CHANGELOG.md"]
LINKING = [*PAGES, *ROOT.glob("notebooks/*.ipynb")]


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks(BLOCK.findall(page.read_text()), page.name, cli)


def test_the_readme_shows_what_its_example_prints(capsys):
    blocks = BLOCK.findall((ROOT / "README.md").read_text())
    shown = next(number for number, (language, _) in enumerate(blocks) if language == "text")
    exec(blocks[shown - 1][1], {})
    assert blocks[shown][1] in capsys.readouterr().out


def test_links_to_headings_lead_to_one():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = [
        (page, *link) for page in LINKING for link in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if link[2] not in anchors(link[0].parent / (link[1] or link[0].name))] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in LINKING for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    links += [
        (ROOT / "code", link)
        for file in ROOT.glob("eidola_lite/**/*.py")
        for link in re.findall(r"docs/\w+\.md", file.read_text())
    ]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
