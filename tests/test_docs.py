import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import karmic_sim as km

DOCS = Path(__file__).parents[1] / "docs"
manual = SimpleNamespace(**runpy.run_path(DOCS / "pages.py"))
NUMBER = r"-?\d+\.?\d*"


def name_of(page):
    return page.relative_to(DOCS.parent).as_posix()


@pytest.mark.parametrize("page", list(filter(manual.blocks, manual.PAGES)), ids=name_of)
def test_each_page_runs_and_gives_what_it_shows(page, tmp_path):
    for block, printed in zip(manual.blocks(page), manual.run(page, tmp_path), strict=True):
        if (shown := block["shown"]) is not None:
            assert re.sub(NUMBER, "", printed).split() == re.sub(NUMBER, "", shown).split()
            # Other libraries may round the last digit the other way.
            for found, said in zip(
                *(re.findall(NUMBER, it) for it in (printed, shown)), strict=True
            ):
                last_digit = 10.0 ** -len(said.partition(".")[2])
                assert float(found) == pytest.approx(float(said), abs=1.01 * last_digit)
    for name in manual.pictures(page):
        assert (tmp_path / name).exists() and (DOCS / "pictures" / name).exists()


def test_the_fragments_are_python():
    texts = (page.read_text("utf-8") for page in manual.PAGES)
    fragments = re.findall(r"^```py\n(.*?)^```", "\n".join(texts), re.M | re.S)
    assert fragments and all(compile(fragment, "fragment", "exec") for fragment in fragments)


def test_the_extensions_give_the_same_values_on_a_cluster(tmp_path):
    program = "".join(block["code"] for block in manual.blocks(DOCS / "extending.md"))
    check = """
if __name__ == "__main__":
    here, there = study.run(), study.run(workers=2)
    assert here["excess"].notnull().all() and here.equals(there)
"""
    declaration = program.partition("results = study.run()")[0]
    (tmp_path / "page.py").write_text(declaration + check, encoding="utf-8")
    ran = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", [*manual.PAGES, DOCS.parent / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_reference_names_every_public_name():
    reference = (DOCS / "reference" / "README.md").read_text("utf-8")
    assert [name for name in km.__all__ if f"`{name}`" not in reference] == []
