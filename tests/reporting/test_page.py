"""The page in a real browser."""

import re
import subprocess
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
    offered = tab.evaluate("[...document.links].filter(it => it.text == 'SVG').length")
    assert offered == len(list(page.parent.glob("figures/*.svg"))) >= len(loaded) > 3
    ids = tab.evaluate("[...document.querySelectorAll('[id]')].map(it => it.id)")
    assert len(ids) == len(set(ids))
    for link in map(urlparse, tab.evaluate("[...document.links].map(it => it.href)")):
        assert link.scheme == "file"
        assert Path(url2pathname(link.path)).is_file()
        assert not link.fragment or link.fragment in ids

    tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    for width in (390, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def rights(tab, selector):
    return tab.eval_on_selector_all(
        selector, "all => all.map(it => it.getBoundingClientRect().right)"
    )


@pytest.mark.parametrize("name", ["margin", "audit"])
def test_a_phone_shows_each_whole_figure_and_each_verdict(request, tab, name):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(request.getfixturevalue(name).page.as_uri())
    tab.click("#open-all")
    assert tab.locator("details:not([open])").count() == 0 < tab.locator("details").count()
    for selector in ("img", ".prose td", "[id^=table-verdicts] td:first-child"):
        assert min(rights(tab, selector)) > 0 and max(rights(tab, selector)) <= 390, selector


@pytest.mark.parametrize("name", ["audit", "varied"])
def test_no_table_is_cut_beside_an_empty_margin(request, tab, name):
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(request.getfixturevalue(name).page.as_uri())
    tab.click("#open-all")
    widths = "all => all.map(it => [it.clientWidth, it.scrollWidth])"
    shown = tab.eval_on_selector_all("article .scroll", widths)
    assert shown and all(room >= min(needed, 1200) for room, needed in shown)


def test_printing_keeps_every_figure_and_table(margin, tab, program, tmp_path):
    tab.goto(margin.page.as_uri())
    count = tab.locator("figure").count()
    tab.pdf(path=tmp_path / "page.pdf")
    command = [program("pdftotext"), tmp_path / "page.pdf", "-"]
    text = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    assert len(set(re.findall(r"(?:Figure|Table) \d+\.", text))) == count > 15


def test_links_to_files_download_them(margin, tab):
    tab.goto(margin.page.as_uri())
    assert tab.locator("a:not([download], [href^='#'])").count() == 0
    assert tab.locator("a[download]").count() > 40


def test_every_claim_has_its_section_with_no_raw_tex(audit, tab):
    tab.goto(audit.page.as_uri())
    assert not re.findall(r"\$|\\[A-Za-z|,;]|[_^]\{", prose(tab))
    for name in CLAIMS:
        assert tab.locator(f"#claim-{name} .statement math").first.bounding_box()["width"] > 0
        assert tab.locator(f"td a[href='#claim-{name}']").count() >= 1
        assert (audit.folder / "figures" / f"every-{name}.pdf").exists()


def test_each_lemma_has_its_own_verdict_and_a_false_one_is_not_upheld(audit):
    table = pd.read_csv(audit.folder / "tables" / "claims.csv").set_index("source")
    assert not table.index.str.startswith(("Lemmas", "Theorems")).any()
    assert table.loc["Lemma C.6", "verdict"] in ("holds for these estimators", "inconclusive")
    assert table.loc["Lemma D.2", "verdict"] == "violated"
    assert table.loc["Lemma C.6", "consequence"].startswith("it is false, so Theorem 5.1")
    true = ["Lemma C.5", "Lemma D.1", "Lemma A.1", "Theorem 3.1", "Theorem 3.2", "Proposition 3.1"]
    assert set(table.loc[true, "verdict"]) == {"upheld"}


@pytest.mark.parametrize("name", ["margin", "audit"])
def test_the_first_screen_has_the_conclusion_a_figure_and_the_verdicts(request, tab, name):
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(request.getfixturevalue(name).page.as_uri())
    for part in ("h1", ".conclusion", "img", "table"):
        box = tab.locator(f"header {part}").bounding_box()
        assert box["y"] + box["height"] <= 800, part
    conclusion = tab.inner_text(".conclusion")
    assert 2 <= len(re.findall(r"\.(?: |$)", conclusion)) <= 7
    assert not re.search(r"[α-ω]|\bn\b", conclusion)
    assert tab.locator(".conclusion math").count() == 0
    assert tab.locator("img:not(details img)").count() <= 20


def test_the_page_opens_with_the_first_claim_and_its_violation(margin, tab):
    tab.goto(margin.page.as_uri())
    conclusion, terms = tab.inner_text(".conclusion"), tab.inner_text("header .terms")
    assert conclusion.startswith("Lemma C.6, that the error")
    assert "fails on a counterexample: it is false, so Theorem 5.1 needs" in conclusion
    assert "The KS distance is" in terms and "error is the mean absolute" in terms
    assert "counterexample" in tab.inner_text("header figure:has(img) figcaption")
    text = prose(tab)
    assert "Fails outside its assumptions in 1 of 3 checks (α = 0.5)" in text
    assert "the main paper may state more" in text
    assert "Root seed: 0" in text


@pytest.mark.parametrize("name", ["margin", "audit", "varied"])
def test_no_name_from_code_and_no_repr_reaches_the_reader(request, tab, name):
    report = request.getfixturevalue(name)
    tab.goto(report.page.as_uri())
    tab.evaluate("document.querySelectorAll('code, math').forEach(it => it.remove())")
    # matplotlib leaves each text of a figure in a comment of its SVG.
    figures = (path.read_text("utf-8") for path in report.folder.glob("figures/*.svg"))
    drawn = [text for svg in figures for text in re.findall("<!-- (.*) -->", svg)]
    assert "sample size $n$" in drawn
    text = " ".join([prose(tab), *(re.sub(r"\$.*?\$", "", each) for each in drawn)])
    # Advice names the arguments to change.
    text = re.sub(r"min_n=\d+|integration_points|from_uniform", "", text)
    assert not re.findall(r"\w+_\w+|\w+\(\w*=|\w+\(\)|\w+\('|\bNone\b|\bnan\b", text)


def test_odd_labels_stay_text(odd, tab):
    tab.goto(odd.page.as_uri())
    text = prose(tab)
    assert tab.locator("b").count() == 0
    assert tab.inner_text("h1") == tab.title() == odd.study.name
    assert odd.study.description in text
    assert all(label in text for label in odd.labels)
    assert "\ue000" not in text
