"""Whether the results that a report is given are those of its study."""

import json
from collections.abc import Iterator

import xarray as xr

from karmic_sim.results.outcome import from_json
from karmic_sim.results.view import Results


def differences(results: Results, layout: xr.Dataset) -> Iterator[str]:
    """How they differ from the study's layout.

    A selection matches it, as do more seeds or fewer.
    """
    for dim in dict.fromkeys([*results.dims, *map(str, layout["excess"].dims)]):
        if dim not in results.dims or dim not in layout.dims:
            yield f"only {'they vary' if dim in results.dims else 'the study varies'} {dim}"
            continue
        declared = layout[dim].values.tolist()
        if strange := [label for label in results.labels(dim) if label not in declared]:
            yield f"the study has no {dim} {strange[0]!r}"
    attrs = results.data.attrs
    for name in ("split", "root_seed"):
        if name in attrs and attrs[name] != layout.attrs.get(name):
            yield f"their {name} is {attrs[name]}, not {layout.attrs.get(name, 'varied')}"
    for outcome in from_json(layout.attrs["outcomes"]):
        if outcome.variable not in results.variables:
            yield f"they lack the outcome {outcome.variable!r}"
    declared_items = json.loads(layout.attrs["items"])
    for dim, items in results.items.items():
        for label in items.keys() & declared_items[dim].keys() & {*results.labels(dim)}:
            theirs, ours = items[label]["parameters"], declared_items[dim][label]["parameters"]
            for name in sorted(theirs.keys() & ours.keys()):
                if repr(theirs[name]) != repr(ours[name]) and theirs[name] != ours[name]:
                    yield f"their {label!r} has {name}={theirs[name]!r}, not {ours[name]!r}"


def as_declared(results: Results, layout: xr.Dataset, *, is_a_match: bool) -> Results:
    """The results with the study's outcomes, and if they are its own, with its words for things."""
    data = results.data.copy().assign_attrs(outcomes=layout.attrs["outcomes"])
    if is_a_match:
        data.attrs["items"] = layout.attrs["items"]
        for name in results.variables.keys() & layout.data_vars.keys():
            own = {
                key: it for key, it in layout[name].attrs.items() if key not in ("column", "axes")
            }
            data[name].attrs |= own
    return Results(data)
