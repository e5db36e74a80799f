import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, name, tokens


def targets(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [target for each in inline if (target := each.attrGet("href") or each.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from headings."""
    parsed = tokens(page)
    headings = (parsed[at + 1].content for at, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    file = page.parent / unquote(link.path) if link.path else page
    return file.exists() and (
        not link.fragment or file.suffix != ".md" or unquote(link.fragment) in anchors(file)
    )


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_relative_links_of_a_page_resolve(page):
    relative = [link for link in map(urlsplit, targets(page)) if not link.scheme]
    assert [link.geturl() for link in relative if not resolves(page, link)] == []
