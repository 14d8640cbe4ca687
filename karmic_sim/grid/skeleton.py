"""A plan as the labelled Dataset that `results.layout` describes."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.grid.design import Design, training_size
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.vary import Varied, rounded
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.items import Item, default_label
from karmic_sim.results.variables import FACTS, RULE_VARIABLES
from karmic_sim.thresholds.rules import RuleBase

_COORDINATE_NAMES = {
    "n": "sample size",
    "alpha": "margin exponent asked of a family",
    "seed": "replication",
}


def layout_of(plan: Plan) -> xr.Dataset:
    design = plan.design
    keys = pd.Index([key for job in plan.jobs for key in job.keys], dtype=object)

    def index(name: str, **attrs: Any) -> xr.Variable:
        wanted = plan.keys[name]
        positions = keys.get_indexer(wanted.values.ravel()).astype(np.int32)
        return xr.Variable(wanted.dims, positions.reshape(wanted.shape), attrs)

    variables = {"cell_key": _texts("cell", list(keys))}
    for column, (name, long_name) in enumerate(RULE_VARIABLES.items()):
        variables[name] = index("excess", column=column, long_name=long_name)
    for label, item in design.measures.items():
        variables[label] = index(
            label,
            column=0,
            role="measure",
            reads_threshold=int(item.reads_threshold),
            long_name=str(item.long_name or label),
        )
    for name, fact in (plan.facts | _design_facts(design)).items():
        variables[name] = xr.Variable(fact.dims, fact.values.copy(), {"long_name": FACTS[name]})

    described = {}
    for dim, items in design.items.items():
        variables[f"{dim}_fingerprint"] = _texts(
            dim, [each.key for each in plan.identities[dim].values()]
        )
        described[dim] = {
            label: _description(item, design.varied(dim)) for label, item in items.items()
        }
    attrs = {
        "root_seed": design.root_seed,
        "integration_points": design.integration_points,
        "items": json.dumps(described),
    }
    if not design.varied("split"):
        attrs["split"] = design.split
    coordinates = {
        dim: (
            dim,
            np.array(labels, dtype=object if isinstance(labels[0], str) else None),
            {"long_name": _COORDINATE_NAMES.get(dim, dim.replace("_", " "))},
        )
        for dim, labels in (plan.coordinates | {"seed": np.arange(design.seeds)}).items()
    }
    return xr.Dataset(variables, coordinates, attrs)


def _design_facts(design: Design) -> dict[str, xr.Variable]:
    rules = design.threshold_rules.values()
    kinds = [rule.kind for rule in rules]
    sizes = [[training_size(n, split) for split in design.splits] for n in design.n]
    n_train = xr.Variable(("n", "split"), sizes)
    return {
        "rule_kind": _texts("threshold_rule", kinds),
        "rule_key": _texts("threshold_rule", [rule_key(rule) for rule in rules]),
        "n_train": n_train if design.varied("split") else n_train.isel(split=0),
    }


def rule_key(rule: RuleBase) -> str:
    return fingerprint(rule) if rule.kind == "custom" else default_label(rule)


def _texts(dim: str, texts: list[str]) -> xr.Variable:
    return xr.Variable(dim, np.array(texts, dtype=object))


def _description(item: Item, varied: list[Varied]) -> dict[str, Any]:
    crossed = {dimension.parameter for dimension in varied}
    plain = {
        name: rounded(value) for name, value in item.parameters().items() if name not in crossed
    }
    return {
        "description": item.describe(),
        "parameters": {k: v for k, v in plain.items() if isinstance(v, str | int | float)},
    }
