"""Writes a report's folder, and the list of the reports in a folder."""

from pathlib import Path

from karmic_sim.base.files import write_whole
from karmic_sim.base.names import file_name
from karmic_sim.reporting.drawing.formats import figure_files
from karmic_sim.reporting.drawing.panels import draw
from karmic_sim.reporting.drawing.recording import recorded
from karmic_sim.reporting.markup import to_plain
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.page.documents import documents, rendered
from karmic_sim.reporting.publishing import PAGE, publish, read_manifest
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import to_csv
from karmic_sim.results import netcdf

_LISTING_MARK = b'<meta name="generator" content="karmic_sim listing">'


def write_report(subject: Subject, folder: str | Path) -> Path:
    """The path of the page."""
    return write_contents(Contents(subject), folder)


def write_contents(contents: Contents, folder: str | Path, is_listed: bool = False) -> Path:
    """A report that `is_listed` links back to the list in the folder above."""
    subject, svgs, sizes = contents.subject, {}, {}
    files: dict[str, bytes] = {}
    for name, chart in contents.figures.items():
        figure = draw(chart)
        saved = figure_files(recorded(figure))
        files |= {f"figures/{name}.{extension}": content for extension, content in saved.items()}
        files[f"figures/{name}.csv"] = to_csv(chart.frame)
        svgs[name], sizes[name] = saved["svg"], figure.get_size_inches().tolist()
    with contents.naming():
        texts = documents(contents, svgs, sizes, is_listed)
    files |= {f"tables/{name}.csv": to_csv(it.data) for name, it in contents.tables.items()}
    files |= {name: text.encode(errors="replace") for name, text in texts.items()}
    files |= {"verdicts.csv": to_csv(contents.verdicts), "results.nc": _netcdf(subject)}

    about = {
        "name": subject.name,
        "title": to_plain(contents.opening.title),
        "description": subject.description,
        "summary": to_plain(contents.opening.conclusion),
    }
    folder = Path(folder).expanduser()
    publish(folder, files, about)
    return folder / PAGE


def write_listing(folder: str | Path) -> None:
    """List the reports that are in a folder, unless it has a page of another kind."""
    page = Path(folder) / PAGE
    if page.is_dir() or (page.exists() and _LISTING_MARK not in page.read_bytes()):
        return
    folders = sorted(path.parent for path in Path(folder).glob(f"*/{PAGE}"))
    reports = {it.name: about for it in folders if (about := read_manifest(it))}
    write_whole(page, rendered("listing.html", reports=reports).encode(errors="replace"))


def _netcdf(subject: Subject) -> bytes:
    """For a suite, with one group a study."""
    if not subject.is_suite:
        return bytes(netcdf.to_bytes(subject.parts[0].data))
    return bytes(netcdf.to_bytes({file_name(part.name): part.data for part in subject.parts}))
