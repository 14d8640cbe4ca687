"""Whether the results that a report is given are those of its study."""

import json
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import xarray as xr

from karmic_sim.grid.plan import Plan
from karmic_sim.grid.skeleton import layout_of
from karmic_sim.reporting.subject import Part, Subject
from karmic_sim.results.selection import cell_dimensions

_MOST_SHOWN = 4


def held_against(subject: Subject, plans: Sequence[Plan]) -> Subject:
    """The subject, about the studies' outcomes, and with a warning for results that differ.

    A selection of a study's results matches it, as do more seeds or fewer.
    """
    return replace(subject, parts=tuple(map(_held_against, subject.parts, plans)))


def _held_against(part: Part, plan: Plan) -> Part:
    layout = layout_of(plan)
    found = list(_differences(part.results, layout))
    if not found and part.utility_curves is None:
        found = ["they are of other laws or metrics"]
    mismatch = "; ".join(found[:_MOST_SHOWN]) + "." * bool(found)
    if mismatch:
        warnings.warn(f"the results do not match the study {part.name!r}: {mismatch}", stacklevel=1)
    results = part.results
    if "outcomes" in results.attrs or plan.design.outcomes != ("excess",):
        results = results.assign_attrs(outcomes=layout.attrs["outcomes"])
    return replace(part, results=results, mismatch=mismatch)


def _differences(results: xr.Dataset, layout: xr.Dataset) -> Iterator[str]:
    dims = [*cell_dimensions(results), "n"]
    for dim in dict.fromkeys([*dims, *cell_dimensions(layout)]):
        if dim not in dims or dim not in layout.dims:
            yield f"only {'they vary' if dim in dims else 'the study varies'} {dim}"
            continue
        declared = layout[dim].values.tolist()
        if strange := [label for label in results[dim].values.tolist() if label not in declared]:
            yield f"the study has no {dim} {strange[0]!r}"
    for name in ("split", "root_seed"):
        if name in results.attrs and results.attrs[name] != layout.attrs.get(name):
            yield f"their {name} is {results.attrs[name]}, not {layout.attrs.get(name, 'varied')}"
    for name in json.loads(layout.attrs["outcomes"]):
        if name not in results:
            yield f"they lack the outcome {name!r}"
    declared_items = json.loads(layout.attrs["items"])
    for dim, items in json.loads(results.attrs.get("items", "{}")).items():
        for label in items.keys() & declared_items[dim].keys() & {*results[dim].values.tolist()}:
            theirs, ours = items[label]["parameters"], declared_items[dim][label]["parameters"]
            for name in sorted(theirs.keys() & ours.keys()):
                if repr(theirs[name]) != repr(ours[name]) and theirs[name] != ours[name]:
                    yield f"their {label!r} has {name}={theirs[name]!r}, not {ours[name]!r}"
