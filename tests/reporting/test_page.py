"""The page in a real browser."""

import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from karmic_sim.claims.registry import CLAIMS


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def tab(browser):
    page = browser.new_page()
    yield page
    page.close()


def prose(tab):
    """All the text, folded or not, but for the study's source."""
    tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    tab.evaluate("document.querySelectorAll('pre').forEach(it => it.remove())")
    return tab.inner_text("body").replace("\u00a0", " ")


@pytest.mark.parametrize("name", ["margin", "audit", "odd"])
def test_the_page_stands_alone_and_fits_the_screen(request, tab, name):
    page = request.getfixturevalue(name).page
    problems, requests = [], []
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("pageerror", problems.append)
    tab.on("request", lambda sent: requests.append(sent.url))
    tab.goto(page.as_uri())
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert page.stat().st_size < 3e6

    loaded = tab.evaluate("Promise.all([...document.images].map(it => it.decode().then(() => 1)))")
    assert len(loaded) == len(list(page.parent.glob("figures/*.svg"))) > 3
    ids = tab.evaluate("[...document.querySelectorAll('[id]')].map(it => it.id)")
    assert len(ids) == len(set(ids))
    for link in map(urlparse, tab.evaluate("[...document.links].map(it => it.href)")):
        assert link.scheme == "file"
        assert Path(url2pathname(link.path)).is_file()
        assert not link.fragment or link.fragment in ids

    tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    for width in (400, 1400):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_every_claim_has_its_section_with_no_raw_tex(audit, tab):
    tab.goto(audit.page.as_uri())
    assert not re.findall(r"\$|\\[A-Za-z|,;]|[_^]\{", prose(tab))
    for name in CLAIMS:
        assert tab.locator(f"#claim-{name} ~ .statement math").first.bounding_box()["width"] > 0
        assert tab.locator(f"td a[href='#claim-{name}']").count() >= 1
        assert (audit.folder / "figures" / f"every-{name}.pdf").exists()


def test_each_lemma_has_its_own_verdict_and_a_false_one_is_not_upheld(audit):
    table = pd.read_csv(audit.folder / "tables" / "claims.csv").set_index("source")
    assert not table.index.str.startswith(("Lemmas", "Theorems")).any()
    assert table.loc["Lemma C.6", "verdict"] in ("holds for these estimators", "inconclusive")
    assert table.loc["Lemma D.2", ["verdict", "consequence"]].tolist() == ["violated", "a constant"]
    true = ["Lemma C.5", "Lemma D.1", "Lemma A.1", "Theorem 3.1", "Theorem 3.2", "Proposition 3.1"]
    assert set(table.loc[true, "verdict"]) == {"upheld"}


def test_the_page_opens_with_the_violation_inside_the_assumptions(margin, tab):
    tab.goto(margin.page.as_uri())
    text = prose(tab)
    first, *_, last = (
        t.replace("\u00a0", " ") for t in tab.locator("#found + ul li").all_inner_texts()
    )
    assert first.startswith("Violated: “The KS distance")
    assert "(counterexample)" in first
    assert "What is true is" in first and "Consequence: a gap in a proof" in first
    assert last.startswith("Outside the assumptions of Lemma C.6")
    assert "(α = 0.5)" in last
    assert "the main paper may state more" in text
    assert "Root seed: 0" in text


def test_odd_labels_stay_text(odd, tab):
    tab.goto(odd.page.as_uri())
    text = prose(tab)
    assert tab.locator("b").count() == 0
    assert tab.inner_text("h1") == tab.title() == odd.study.name
    assert odd.study.description in text
    assert all(label in text for label in odd.labels)
    assert "\ue000" not in text
