"""Run the manual's programs, and put their output and pictures into its pages: nox -s docs.

A page's blocks of `python` are one program. A block of `text` straight after one holds what it
prints. Blocks of `py` need a cluster or a study from elsewhere, so they are not run.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(\n```text\n(?P<shown>.*?)^```\n)?", re.M | re.S
)
# Workers import the program too, and must print nothing.
END_OF_BLOCK = 'if __name__ == "__main__": print(end="\\f")\n'


def blocks(page: Path) -> list[re.Match[str]]:
    return list(BLOCK.finditer(page.read_text("utf-8")))


def pictures(page: Path) -> list[str]:
    return re.findall(r"pictures/([\w-]+\.png)", page.read_text("utf-8"))


def run(page: Path, folder: Path) -> list[str]:
    """What each block prints. The program's files go into the folder."""
    program = "".join(block["code"] + END_OF_BLOCK for block in blocks(page))
    (folder / "page.py").write_text(program, "utf-8")
    (folder / "matplotlibrc").write_text("savefig.dpi: 150")
    printed = subprocess.check_output(
        [sys.executable, "-X", "utf8", "page.py"], cwd=folder, encoding="utf-8"
    )
    return re.sub(" +\n", "\n", printed).split("\f")[:-1]


def redraw(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        outputs = run(page, Path(folder))
        for name in pictures(page):
            shutil.copyfile(Path(folder) / name, DOCS / "pictures" / name)
    text = page.read_text("utf-8")
    for block, output in reversed(list(zip(blocks(page), outputs, strict=True))):
        if block["shown"] is not None:
            text = text[: block.start("shown")] + output + text[block.end("shown") :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:] or PAGES):
        if pictures(page) or any(block["shown"] is not None for block in blocks(page)):
            print(page.name)
            redraw(page)
