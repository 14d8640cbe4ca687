"""What `karmic-sim replay` prints."""

import math
import traceback
from pathlib import Path

import click

from karmic_sim.base.errors import SpecificationError
from karmic_sim.measures.replication import Replication


def show(replication: Replication, save: Path | None) -> int:
    """The exit code: 1 if the replication fails. The data come first, in case the fit crashes."""
    data = replication.data
    fitted = "all" if replication.n_train == len(data) else f"the first {replication.n_train:,}"
    click.echo(f"{len(data):,} rows, {int(data['y'].sum()):,} positive; {fitted} fit the model.")
    if save is not None:
        if save.exists():
            raise SpecificationError(f"{save} exists already; it was left as it is.")
        data.to_csv(save, index=False)
        click.echo(f"Data: {save}")
    try:
        fit = replication.fit
        click.echo(fit.summary() if hasattr(fit, "summary") else repr(fit))
        if math.isnan(replication.bayes_utility):  # The study has no metric.
            return 0
        click.echo(
            f"threshold  {replication.threshold!r}  (Bayes: {replication.bayes_threshold:.6g})"
        )
        click.echo(f"utility    {replication.utility!r}  (Bayes: {replication.bayes_utility:.6g})")
        click.echo(f"excess     {replication.excess!r}")
    except Exception:
        click.echo(f"The replication fails:\n{traceback.format_exc()}", err=True)
        return 1
    return 0
