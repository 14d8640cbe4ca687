import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.metrics import f1_score

import karmic_sim as km
from karmic_sim.base.errors import SpecificationError


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.3
    return pd.DataFrame({"y": y, "x": rng.normal(size=400) + 2 * y})


def test_the_curve_is_the_metric_on_the_tuning_rows(frame):
    fit = km.TwoStep(km.GLM(), split=0.5, threshold_rule="bisection").fit(frame)
    curve, chosen, _ = km.plot_threshold(fit).axes[0].lines
    held_out = frame.iloc[fit.tuning_rows]
    scores = fit.predict_proba(held_out)
    for threshold, value in curve.get_xydata()[::100]:
        assert value == pytest.approx(f1_score(held_out.y, scores > threshold))
    assert chosen.get_xdata()[0] == fit.threshold


def test_plotting_leaves_no_trace_in_pyplot_or_the_style(frame):
    before = pyplot.get_fignums(), dict(mpl.rcParams)
    km.plot_threshold(km.TwoStep(km.GLM()).fit(frame, rng=0)).savefig(io.BytesIO())
    assert (pyplot.get_fignums(), dict(mpl.rcParams)) == before


def test_a_constant_score_is_one_bin(frame):
    fit = km.TwoStep(km.GLM("y ~ 1"), "mcc").fit(frame, rng=0)
    [(_, rate)] = km.plot_threshold(fit).axes[1].containers[0].lines[0].get_xydata()
    assert rate == pytest.approx(frame.y.iloc[fit.tuning_rows].mean())


def test_an_unfitted_classifier_is_refused():
    with pytest.raises(SpecificationError, match=r"TwoStep\(...\).fit"):
        km.plot_threshold(km.TwoStep(km.GLM()))
