"""How each fit ended. A fit is one estimator or method on one sample, whatever is done with it."""

import json

import numpy as np

from karmic_sim.results.records import Status, is_lost
from karmic_sim.results.variables import STATUS
from karmic_sim.results.view import Cells, Results

CAUSES = {
    Status.SEPARATED: "had separated classes",
    Status.WARNED: "gave a warning",
    Status.NOT_RUN: "did not run",
    Status.ONE_CLASS: "had only one class",
    Status.SEPARATION: "had separated classes and got no value",
    Status.EXCEPTION: "raised an error",
    Status.KILLED: "crashed",
    Status.TIMED_OUT: "ran out of time",
}


class Fits:
    """The rules and metrics that share a fit count once, and it has failed if any of them has."""

    def __init__(self, results: Results) -> None:
        cells = results.cells("excess")
        status, fits = cells.replications.status.astype(int), _numbers(results, cells)
        self.total = len(np.unique(fits[status != Status.NOT_IN_DESIGN]))

        at = np.nonzero(~np.isin(status, (Status.CLEAN, Status.NOT_IN_DESIGN)))
        texts = np.array(json.loads(results.data["message"].attrs["texts"]), dtype=object)
        messages = texts[np.nan_to_num(results.read_at(cells, "message")[at]).astype(int)]
        labels = cells.index[at[0]].to_frame(index=False).drop(columns="threshold_rule")
        self.dims = list(labels)
        table = labels.assign(status=status[at], message=messages).set_index(fits[at])
        self.estimators_at_fault = table.loc[is_lost(table["status"]), "estimator"].unique()
        # A failure speaks before separation, and separation before a warning.
        gravity = table["status"].replace({Status.WARNED: Status.SEPARATED - 1})
        table = table.iloc[np.argsort(-gravity.to_numpy(), kind="stable")]
        self.troubled = table[~table.index.duplicated()]
        """A row for each fit that did not end cleanly: its first cell, `status` and `message`."""
        self.failed = self.troubled[is_lost(self.troubled["status"])]
        self.separated = int((self.troubled["status"] == Status.SEPARATED).sum())

        self.failed_measures: dict[tuple[int, Status], list[str]] = {}
        """The measures that failed where the fit did not, by how often and by the cause."""
        for name in (it for it in results.variables if STATUS + it in results.data):
            own = results.cells(name)
            status, fits = own.replications.status.astype(int), _numbers(results, own)
            is_own = is_lost(status) & ~np.isin(fits, self.failed.index)
            for cause in map(Status, np.unique(status[is_own])):
                count = len(np.unique(fits[is_own & (status == cause)]))
                self.failed_measures.setdefault((count, cause), []).append(name)


def _numbers(results: Results, cells: Cells) -> np.ndarray:
    """By cell and seed, a number for the fit. A cell without an id has fits of its own."""
    ids = np.fmax.reduce(results.read_at(cells, "fit_id"), axis=-1)
    known, seeds = np.unique(results.data["fit_id"]), cells.replications.status.shape[1]
    places = np.where(np.isnan(ids), len(known) + np.arange(len(ids)), known.searchsorted(ids))
    return places[:, None] * seeds + np.arange(seeds)
