"""Where each cell's values belong in the results Dataset.

A *layout* is the results Dataset before any replication. It has the coordinates, the facts and
the claims' curves. In place of each simulated variable it has an int32 array without the `seed`
dimension, of positions in the variable `cell_key` (−1 for no cell, and `OUTSIDE` for a point that
is not part of the design), whose attribute `column` says which of the cell's numbers to read. So a
layout and a store are enough to rebuild results.

Each labelled dimension also has a variable `<dimension>_fingerprint`, which says what each label
stood for. The attributes `split` (absent when it is varied) and `root_seed` complete the
identity of the cells.
"""

from __future__ import annotations

import json

import numpy as np
import xarray as xr

from karmic_sim.results.outcome import from_json
from karmic_sim.results.records import Records, Status, is_lost
from karmic_sim.results.rounds import Quotas, Rounds, rounds_of
from karmic_sim.results.variables import LABELLED, STATUS

OUTSIDE = -2


def cell_keys(layout: xr.Dataset) -> list[str]:
    """The cells of a layout, in the order of the rows that `assemble` expects."""
    return [str(key) for key in layout["cell_key"].values]


def assemble(
    layout: xr.Dataset, records: Records, rounds: Rounds | Quotas | None = None
) -> xr.Dataset:
    """The results, from records with a row a cell and a column for each seed of the layout.

    A run gives its `rounds`, which spares going through them again.
    """

    def gather(source: np.ndarray, index: xr.Variable, absent: float) -> xr.Variable:
        values = source[np.maximum(index.values, 0)]
        values[index.values < 0] = absent
        return xr.Variable((*index.dims, "seed"), values)

    if rounds := rounds or rounds_of(layout):
        rounds.drop_unneeded(records)
    simulated = {str(name): it for name, it in layout.variables.items() if "column" in it.attrs}
    status = gather(records.status, simulated["excess"], Status.NOT_RUN)
    status.values[simulated["excess"].values == OUTSIDE] = Status.NOT_IN_DESIGN
    message = gather(records.message, simulated["excess"], 0)
    variables = {}
    for name, index in simulated.items():
        variables[name] = gather(records.values[..., int(index.attrs["column"])], index, np.nan)
        variables[name].attrs = {key: it for key, it in index.attrs.items() if key != "column"}

    # A measure that fails must not take the excess with it, so it counts as a warning. Of several,
    # the first by name speaks, whatever their order in the study. A separated fit keeps its status,
    # which says all that its message would.
    silent, has_value = (
        np.isin(status.values, (Status.CLEAN, Status.SEPARATED)),
        status < Status.NOT_RUN,
    )
    measures = (name for name, index in simulated.items() if index.attrs.get("role") == "measure")
    for name in sorted(measures) if records.message.any() else ():
        own_status = gather(records.status, simulated[name], Status.NOT_IN_DESIGN)
        if (is_lost(own_status) & has_value).any():
            attrs = {"long_name": f"how {name} ended", "role": "status"}
            own_status.attrs = attrs | {
                k: v for k, v in simulated[name].attrs.items() if k in ("reads_threshold", "axes")
            }
            variables[STATUS + name] = own_status
        codes = gather(records.message, simulated[name], 0)
        codes = codes.max([dim for dim in codes.dims if dim not in status.dims])
        own = codes.set_dims(status.sizes).values
        troubled = silent & (own > 0) & (own != message.values)
        status.values[troubled & (status.values == Status.CLEAN)] = Status.WARNED
        message.values[troubled] = own[troubled]
        silent &= ~troubled

    # Codes follow the alphabet, so that they do not depend on which batch ended first.
    texts = list(records.messages)
    used = sorted({0, *np.unique(message.values[message.values > 0])}, key=texts.__getitem__)
    recode = np.zeros(len(texts), dtype=np.int32)
    recode[used] = np.arange(len(used))
    message.values = recode[message.values]
    message.attrs = {
        "long_name": "position of the warning or error in the attribute 'texts'",
        "texts": json.dumps([texts[code] for code in used]),
    }
    status.attrs = {
        "long_name": "how the replication ended",
        "codes": ", ".join(f"{code.value} {code.label}" for code in Status),
    }
    return _in_order(layout, variables | {"status": status, "message": message})


def _in_order(layout: xr.Dataset, simulated: dict[str, xr.Variable]) -> xr.Dataset:
    """The outcomes come first and the facts last. Facts that are text are coordinates."""
    apart = {"cell_key", *simulated, *(f"{dim}_fingerprint" for dim in LABELLED)}
    facts = {name: layout.variables[name] for name in layout.data_vars if name not in apart}
    outcomes = [it.variable for it in from_json(layout.attrs.get("outcomes", "[]"))]
    plain = (name for name in simulated if "__" not in name)
    ordered = {name: simulated[name] for name in (*outcomes, *plain, *simulated)}
    results = xr.Dataset(ordered | facts, layout.coords, layout.attrs)
    return results.set_coords([name for name, it in facts.items() if it.dtype.kind in "OU"])
