"""An outcome's estimates as a report names them: its cells, its aim and its baseline."""

import numpy as np

from karmic_sim.base.text import number
from karmic_sim.claims.statements import Answer
from karmic_sim.results.names import cell_name, outcome_name, telling, varying
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Cells, Labels


def name_of(answer: Answer) -> str:
    """Such as "mean AUC"."""
    return outcome_name(answer.outcome, answer.about)


def aim_of(answer: Answer) -> str:
    """Such as "higher is better"; empty if that is not known."""
    if isinstance(answer.about.target, float):
        return f"the target is {number(answer.about.target, 6)}"
    return f"{answer.about.better} is better" if answer.about.better else ""


def is_about_bias(answer: Answer) -> bool:
    return answer.outcome.truth is not None and answer.about.summary == "mean"


def labels_of(answer: Answer, cells: Cells | None = None) -> list[Labels]:
    """The labels that say something of each of its cells, or of some of them."""
    return [
        {dim: at for dim, at in telling(answer.results, cell).items() if dim not in answer.repeated}
        for cell in (cells or answer.cells).labels()
    ]


def contender_names(cells: list[Labels]) -> list[str]:
    """Each cell's contender, by its estimator, its rule or both, as is needed to tell it apart."""
    dims = [dim for dim in varying(cells) if dim in CONTENDER]
    if any("threshold_rule" not in cell for cell in cells) or not dims:
        dims = ["estimator", *(dim for dim in dims if dim != "estimator")]
    return [cell_name(cell, dims) for cell in cells]


def settings_of(cells: list[Labels]) -> list[Labels]:
    return [{dim: at for dim, at in cell.items() if dim not in CONTENDER} for cell in cells]


def baseline_of(answer: Answer) -> tuple[Labels, str]:
    """The labels and the name of the first contender that has values, and is no oracle."""
    is_eligible = answer.is_usable & (answer.frame["n_used"] > 0).to_numpy()
    rows = np.lexsort([answer.contenders, ~is_eligible])
    labels = answer.cells[rows[:1]].labels()[0]
    name = contender_names(labels_of(answer))[rows[0]]
    return {dim: labels[dim] for dim in CONTENDER if dim in labels}, name
