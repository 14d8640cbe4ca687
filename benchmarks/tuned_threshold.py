"""The exact F1 excess of the threshold rules, and of `TwoStep` against scikit-learn's tuner.

    python benchmarks/tuned_threshold.py [--seeds 2000] [--method-seeds 300] [--workers 2]

The law is Gaussian(separation=2, prior=0.3, dim=5). The rules tune on half the rows, after a fit to
the other half. The two methods cross-validate on all the rows, then fit again on them. All see the
same samples.
"""

import argparse
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV

import karmic_sim as km

MODELS = {
    "logistic": LogisticRegression(C=np.inf),
    "balanced weights": LogisticRegression(C=np.inf, class_weight="balanced"),
}
RULES = ["bisection", "empirical"]
study = partial(km.Study, distributions=[km.Gaussian(2.0, prior=0.3, dim=5)], metrics=["f1"])


def shown(values):
    return f"{values.mean():.3g} ± {values.std(ddof=1) / len(values) ** 0.5:.1g}"


def ratio(top, bottom):
    """Of the means, with the standard error of paired seeds."""
    value = top.mean() / bottom.mean()
    error = np.std(top - value * bottom, ddof=1) / len(top) ** 0.5 / bottom.mean()
    return f"{value:.3f} ± {error:.3f}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def compare_methods(seeds, workers):
    row("model", "n", "`TwoStep`", "the tuner", "ratio")
    for name, model in MODELS.items():
        methods = {
            "ours": km.TwoStep(model),
            "tuner": TunedThresholdClassifierCV(model, scoring=km.metric("f1").scorer()),
        }
        results = study("methods", methods=methods, n=[2**10, 2**13], seeds=seeds).run(
            workers=workers
        )
        for n in results["n"].values:
            excess = results["excess"].sel(n=n, threshold_rule="own").squeeze()
            ours, tuner = (excess.sel(estimator=method).values for method in methods)
            row(name, f"{n:,}", shown(ours), shown(tuner), ratio(ours, tuner))


def compare_rules(seeds, workers):
    row("n", *RULES, "bisection / empirical")
    results = study(
        "rules", estimators=[km.GLM()], threshold_rules=RULES, n=[2**10, 2**13, 2**16], seeds=seeds
    ).run(workers=workers)
    for n in results["n"].values:
        excess = [results["excess"].sel(n=n, threshold_rule=rule).values.ravel() for rule in RULES]
        row(f"{n:,}", *map(shown, excess), ratio(*excess))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--method-seeds", type=int, default=300)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    compare_methods(options.method_seeds, options.workers)
    compare_rules(options.seeds, options.workers)
