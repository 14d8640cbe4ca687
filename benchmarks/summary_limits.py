"""How often the 95% limits in the summary of `TwoStep(GLM())` hold the truth.

    python benchmarks/summary_limits.py [--samples 1000] [--threshold-samples 100]

One feature is normal, with means 0 and 2 in the two classes. The true metric is that of the fitted
classifier, and the true threshold is the fitted model's score at the Bayes cut. "weights" are
lognormal. In "groups" each row comes three times, and the copies form a group.
"""

import argparse
import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from sklearn.model_selection import StratifiedGroupKFold

import karmic_sim as km

PRIOR = 0.05
METRICS = [km.metric(name) for name in ("f1", "mcc", "g_mean")]


def true_metric(metric: Any, cut: Any) -> Any:
    tp, fp = PRIOR * ndtr(2 - cut), (1 - PRIOR) * ndtr(-cut)
    return metric(tp, fp, PRIOR - tp, 1 - PRIOR - fp)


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


def coverage(design: str, positives: int, metric: Any, samples: int, of_threshold: int) -> str:
    cuts = np.linspace(-1, 5, 6001)
    best, utilities, thresholds = cuts[true_metric(metric, cuts).argmax()], [], []
    for seed in range(samples):
        try:
            fit = fitted(design, positives, metric, seed)
        except km.KarmicError:
            continue
        intercept, slope = np.asarray(fit.model.params)
        low, high = fit.tuning.utility_limits
        truth = true_metric(metric, (logit(fit.threshold) - intercept) / slope)
        utilities.append(low <= truth <= high)
        if seed < of_threshold:
            low, high = fit.tuning.threshold_limits
            thresholds.append(low <= expit(intercept + slope * best) <= high)
    return ", ".join(
        f"{np.mean(hits):.1%} of {len(hits)}" for hits in (utilities, thresholds) if hits
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--threshold-samples", type=int, default=100)
    options = parser.parse_args()
    for positives, design, metric in itertools.product(
        (10, 50), ("plain", "weights", "groups"), METRICS
    ):
        found = coverage(design, positives, metric, options.samples, options.threshold_samples)
        print(f"{positives} positives, {design}, {metric.name}: {found}", flush=True)
