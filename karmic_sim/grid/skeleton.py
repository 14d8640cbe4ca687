"""A plan as the labelled Dataset that `results.layout` describes."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.items import default_label
from karmic_sim.base.streams import globals_kept
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.grid.described import described
from karmic_sim.grid.design import Design
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.sized import Sized
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.results.layout import OUTSIDE
from karmic_sim.results.outcome import to_json
from karmic_sim.results.variables import FACTS

_COORDINATE_NAMES = {
    "n": "sample size",
    "alpha": "margin exponent asked of a family",
    "seed": "replication",
}


def layout_of(plan: Plan) -> xr.Dataset:
    design = plan.design
    keys = pd.Index([key for job in plan.jobs for key in job.keys], dtype=object)

    variables = {"cell_key": _texts("cell", list(keys))}
    for name, output in {output.first.name: output for output in plan.outputs}.items():
        wanted = plan.keys[name]
        positions = keys.get_indexer(wanted.values.ravel()).astype(np.int32).reshape(wanted.shape)
        positions[positions < 0] = OUTSIDE
        for column, variable in enumerate(output.variables):
            attrs = {"column": column} | variable.attrs
            variables[variable.name] = xr.Variable(wanted.dims, positions, attrs)
    rules = design.threshold_rules.values()
    facts = plan.facts | {
        "rule_kind": _texts("threshold_rule", [it.at_size(design.n[0]).kind for it in rules]),
        "rule_key": _texts("threshold_rule", rule_keys(design)),
        "n_train": _model_rows(plan.facts["n_train"]),
    }
    for name, fact in facts.items():
        variables[name] = xr.Variable(fact.dims, fact.values.copy(), {"long_name": FACTS[name]})
    with globals_kept():
        variables.update(plan.reference_lines())

    for dim in design.items:
        variables[f"{dim}_fingerprint"] = _texts(
            dim, [each.key for each in plan.identities[dim].values()]
        )
    attrs = {
        "root_seed": design.root_seed,
        "integration_points": design.integration_points,
        "items": json.dumps(described(design)),
        "outcomes": to_json(design.outcomes),
        "variance_reduction": int(design.variance_reduction),
    }
    if not design.varied("split"):
        attrs["split"] = design.split
    coordinates = {
        dim: (
            dim,
            np.array(labels, dtype=object if isinstance(labels[0], str) else None),
            {"long_name": _COORDINATE_NAMES.get(dim, dim.replace("_", " "))},
        )
        for dim, labels in (
            plan.coordinates | design.axes | {"seed": np.arange(design.seeds)}
        ).items()
    }
    return xr.Dataset(variables, coordinates, attrs)


def _model_rows(rows: xr.Variable) -> xr.Variable:
    """`n_train` over n, the split, and any other dimension on which it depends."""
    for dim in rows.dims:
        least, most = (rows.reduce(extreme.reduce, [dim]) for extreme in (np.fmin, np.fmax))
        if dim not in ("n", "split") and least.equals(most):
            rows = least
    return rows if rows.isnull().any() else rows.astype(int)


def rule_keys(design: Design) -> list[str]:
    return [rule_key(rule) for rule in design.threshold_rules.values()]


def rule_key(rule: RuleBase) -> str:
    is_named = not isinstance(rule, Sized) and rule.kind != "custom"
    return default_label(rule) if is_named else fingerprint(rule)


def _texts(dim: str, texts: list[str]) -> xr.Variable:
    return xr.Variable(dim, np.array(texts, dtype=object))
