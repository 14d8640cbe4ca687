"""How often the 95% limits in the summary of `TwoStep(GLM())` hold the truth.

    python benchmarks/summary_limits.py [--samples 150] [--threshold-samples 0]

One feature is normal, with means 0 and 2 in the two classes. The true metric is that of the fitted
classifier, and the true threshold is the fitted model's score at the Bayes cut. "weights" are
lognormal. In "groups" each row comes three times, and the copies form a group. Each line
pools the samples of three metrics. The limits of one threshold take some seconds.
"""

import argparse
import itertools
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from sklearn.model_selection import StratifiedGroupKFold

import karmic_sim as km

PRIOR = 0.05
METRICS = [km.metric(name) for name in ("f1", "mcc", "g_mean")]


def true_values(metric: Any, cut: Any) -> dict[str, Any]:
    tp, fp = PRIOR * ndtr(2 - cut), (1 - PRIOR) * ndtr(-cut)
    fn, tn = PRIOR - tp, 1 - PRIOR - fp
    rates = {"sensitivity": tp / PRIOR, "specificity": tn / (1 - PRIOR)}
    rates |= {"ppv": tp / (tp + fp), "npv": tn / (tn + fn), "auc": ndtr(np.sqrt(2))}
    return {metric.name: metric(tp, fp, fn, tn)} | rates


def fitted(design: str, positives: int, metric: Any, seed: int) -> Any:
    rng, y = np.random.default_rng(seed), np.arange(round(positives / PRIOR)) < positives
    frame = pd.DataFrame({"x": rng.normal(size=len(y)) + 2 * y, "y": y})
    if design == "groups":
        copies = frame.loc[frame.index.repeat(3)]
        method = km.TwoStep(km.GLM(), metric, cv=StratifiedGroupKFold(5))
        return method.fit(copies, groups=copies.index, rng=seed)
    if design == "weights":
        frame["w"] = rng.lognormal(0, 0.5, len(y))
    model = km.GLM("y ~ x", weights="w" if design == "weights" else None)
    return km.TwoStep(model, metric).fit(frame, rng=seed)


def covered(fit: Any, metric: Any, with_threshold: bool) -> dict[str, bool]:
    intercept, slope = np.asarray(fit.model.params)
    truths = true_values(metric, (logit(fit.threshold) - intercept) / slope)
    found = dict(fit.tuning.estimates)
    if with_threshold:
        cuts = np.linspace(-1, 5, 6001)
        best = cuts[true_values(metric, cuts)[metric.name].argmax()]
        truths["threshold"] = expit(intercept + slope * best)
        found["threshold"] = fit.tuning.threshold_estimate
    return {
        "metric" if name == metric.name else name: found[name].low <= truth <= found[name].high
        for name, truth in truths.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=150)
    parser.add_argument("--threshold-samples", type=int, default=0)
    options = parser.parse_args()
    for positives, design in itertools.product((10, 50), ("plain", "weights", "groups")):
        hits = []
        for (place, metric), at in itertools.product(enumerate(METRICS), range(options.samples)):
            with suppress(km.KarmicError):
                fit = fitted(design, positives, metric, len(METRICS) * at + place)
                hits.append(covered(fit, metric, at < options.threshold_samples))
        shares = ", ".join(f"{name} {x:.1%}" for name, x in pd.DataFrame(hits).mean().items())
        print(f"{positives} positives, {design}, {len(hits)} fits: {shares}", flush=True)
