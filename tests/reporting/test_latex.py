import re
import shutil
import subprocess

import pytest


@pytest.fixture
def compiled(program, tmp_path):
    def compile_article(report):
        """The log and the PDF's path."""
        tables = shutil.copytree(report.folder, tmp_path / "copy") / "tables"
        command = [program("pdflatex"), "-interaction=nonstopmode", "-no-shell-escape", "article"]
        done = subprocess.run(command, cwd=tables, capture_output=True, timeout=120)
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log[-3000:]
        return log, tables / "article.pdf"

    return compile_article


@pytest.mark.parametrize("name", ["margin", "audit"])
def test_everything_compiles_into_two_columns_and_fits(request, compiled, name):
    report = request.getfixturevalue(name)
    log, _ = compiled(report)
    assert "Overfull" not in log
    assert "too large" not in log
    # The article has the page's figures and tables, in the order that gives them the same numbers.
    page = report.page.read_text(encoding="utf-8")
    article = (report.folder / "tables/article.tex").read_text(encoding="utf-8")
    for kind, pattern in (("figure", r"figures/([\w-]+)\.pdf"), ("table", r"input\{([\w-]+)\.tex")):
        found = re.findall(rf'id="{kind}-([\w-]+)".*?{kind.title()} (\d+)\.</strong>', page, re.S)
        names, numbers = zip(*found, strict=True)
        assert list(names) == re.findall(pattern, article)
        assert list(map(int, numbers)) == list(range(1, len(names) + 1))


def test_odd_labels_are_printed_as_they_are(odd, compiled, program):
    _, pdf = compiled(odd)
    done = subprocess.run([program("pdftotext"), pdf, "-"], capture_output=True, check=True)
    text = done.stdout.decode()
    for label in ("<b>a&b</b>", "=1+1", "../x", "[U+65E5]"):
        assert label in text
    methods = (odd.folder / "tables/methods.tex").read_text(encoding="utf-8")
    assert r"50\%\_x\$" in methods
    assert r"Größe \ensuremath{\alpha}" in methods


def test_the_methods_follow_the_ademp_order(margin):
    text = (margin.folder / "tables/methods.tex").read_text(encoding="utf-8")
    heads = ("Aims", "Data", "Estimands", "Methods", "Performance measures")
    places = [text.index(f"\\emph{{{head}.}}") for head in heads]
    assert places == sorted(places)
    assert "60 replications" in text
