"""A plan as the labelled Dataset that `results.layout` describes."""

import json
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.items import Item, default_label
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.grid.design import Design
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.sized import Sized
from karmic_sim.grid.vary import rounded
from karmic_sim.identity.fingerprint import fingerprint
from karmic_sim.results.layout import OUTSIDE
from karmic_sim.results.variables import FACTS, RULE_GOALS, RULE_VARIABLES, Goal
from karmic_sim.simulation.methods import MethodBase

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
        positions[positions < 0] = OUTSIDE
        return xr.Variable(wanted.dims, positions.reshape(wanted.shape), attrs)

    variables = {"cell_key": _texts("cell", list(keys))}
    for column, (name, long_name) in enumerate(RULE_VARIABLES.items()):
        goal = RULE_GOALS.get(name, Goal())
        variables[name] = index("excess", column=column, long_name=long_name, **goal.attrs)
    for label, item in design.measures.items():
        long_name, ruled = str(item.long_name or label), int(item.reads_threshold)
        variables[label] = index(
            label,
            column=0,
            role="measure",
            reads_threshold=ruled,
            long_name=long_name,
            **item.goal.attrs,
        )
        if item.has_error:
            about = f"standard error of the numerical integration of the {long_name}"
            variables[f"{label}_error"] = index(
                label, column=1, role="error", reads_threshold=ruled, long_name=about
            )
    for label, controls in design.controls.items():
        ruled = int(controls.reads_threshold)
        for column, (name, long_name) in enumerate(controls.variables.items()):
            variables[name] = index(
                label, column=column, role="control", reads_threshold=ruled, long_name=long_name
            )
    for names, parts in plan.parts:
        about, ruled = parts.long_name, int(parts.reads_threshold)
        for column, name in enumerate(names):
            variables[name] = index(
                names[0], column=column, role="part", reads_threshold=ruled, long_name=about
            )
    for name, fact in (plan.facts | _design_facts(plan)).items():
        variables[name] = xr.Variable(fact.dims, fact.values.copy(), {"long_name": FACTS[name]})

    described = {}
    for dim, items in design.items.items():
        variables[f"{dim}_fingerprint"] = _texts(
            dim, [each.key for each in plan.identities[dim].values()]
        )
        described[dim] = {label: _description(item, design, dim) for label, item in items.items()}
    attrs = {
        "root_seed": design.root_seed,
        "integration_points": design.integration_points,
        "items": json.dumps(described),
        "outcomes": json.dumps(design.outcomes),
    }
    if not design.varied("split"):
        attrs["split"] = design.split
    if design.variance_reduction:
        attrs["variance_reduction"] = 1
    coordinates = {
        dim: (
            dim,
            np.array(labels, dtype=object if isinstance(labels[0], str) else None),
            {"long_name": _COORDINATE_NAMES.get(dim, dim.replace("_", " "))},
        )
        for dim, labels in (plan.coordinates | {"seed": np.arange(design.seeds)}).items()
    }
    return xr.Dataset(variables, coordinates, attrs)


def _design_facts(plan: Plan) -> dict[str, xr.Variable]:
    design = plan.design
    rules = design.threshold_rules.values()
    kinds = [rule.at_size(design.n[0]).kind for rule in rules]
    return {
        "rule_kind": _texts("threshold_rule", kinds),
        "rule_key": _texts("threshold_rule", [rule_key(rule) for rule in rules]),
        "n_train": _model_rows(plan.n_train),
    }


def _model_rows(rows: xr.Variable) -> xr.Variable:
    """`n_train` over n, the split, and any other dimension on which it depends."""
    for dim in rows.dims:
        least, most = (rows.reduce(extreme.reduce, [dim]) for extreme in (np.fmin, np.fmax))
        if dim not in ("n", "split") and least.equals(most):
            rows = least
    return rows if rows.isnull().any() else rows.astype(int)


def rule_key(rule: RuleBase) -> str:
    is_named = not isinstance(rule, Sized) and rule.kind != "custom"
    return default_label(rule) if is_named else fingerprint(rule)


def _texts(dim: str, texts: list[str]) -> xr.Variable:
    return xr.Variable(dim, np.array(texts, dtype=object))


def _description(item: Item, design: Design, dim: str) -> dict[str, Any]:
    """An item in words, and those of its parameters that are plain and the same in every cell."""
    sizes = dict.fromkeys([design.n[0], design.n[-1]] if isinstance(item, Sized) else design.n[:1])
    made = [item.at_size(n) for n in sizes]
    about: dict[str, Any] = {}
    if isinstance(made[0], MethodBase):
        label, metric = next(iter(design.metrics.items()))
        is_per_metric = made[0].for_metric(metric) is not made[0]
        made = [method.for_metric(metric) for method in made]  # type: ignore[attr-defined]
        about["procedure"] = made[0].procedure()  # type: ignore[attr-defined]
        if is_per_metric and len(design.metrics) > 1:
            about["procedure"] += f" (it is made for each metric, and shown for {label})"
    texts = [each.describe() for each in made]
    if isinstance(item, Sized):
        texts = [
            "changes with n",
            *(f"at n = {n}: {text}" for n, text in zip(sizes, texts, strict=True)),
        ]
    crossed = {varied.parameter for varied in design.varied(dim)}
    first, last = made[0].parameters(), made[-1].parameters()
    plain = {
        name: rounded(value)
        for name, value in first.items()
        if name not in crossed and isinstance(value, str | Real) and value == last.get(name)
    }
    return about | {"description": "; ".join(texts), "parameters": plain}
