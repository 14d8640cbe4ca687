import re
import subprocess
import sys
from pathlib import Path

import pytest

import karmic_sim as km

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their examples need a cluster, or a study from elsewhere.
FRAGMENTS = {"cluster.md", "store.md"}


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_the_code_of_each_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(code_of(page), encoding="utf-8")
    options = ["-m", "py_compile"] if page.name in FRAGMENTS else []
    ran = subprocess.run(
        [sys.executable, *options, script], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


def test_the_extensions_give_the_same_values_on_a_cluster(tmp_path):
    declaration = code_of(ROOT / "docs" / "extending.md").partition("results = study.run()")[0]
    check = """
if __name__ == "__main__":
    here, there = study.run(), study.run(workers=2)
    assert here["excess"].notnull().all() and here.equals(there)
"""
    (tmp_path / "page.py").write_text(declaration + check, encoding="utf-8")
    ran = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_reference_names_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in km.__all__ if f"`{name}`" not in reference] == []
