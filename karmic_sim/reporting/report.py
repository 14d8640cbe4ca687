"""Writes a report's folder."""

from pathlib import Path

from karmic_sim.reporting.subject import Subject


def write_report(subject: Subject, folder: str | Path) -> Path:
    """The path of the page."""
    page = Path(folder) / "index.html"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(subject.verdicts.to_html(), encoding="utf-8")
    return page


def write_listing(folder: str | Path) -> None:
    """List the reports that are in a folder."""
