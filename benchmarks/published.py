"""Published studies of prediction models, declared again and held against their figures.

python benchmarks/published.py [imbalance cutpoints validation measurement_error]

Each figure should lie within three combined Monte Carlo errors of its source.
"""

import sys

import numpy as np
from scipy import integrate, special, stats

import karmic_sim as km

NEWTON = km.GLM(engine="newton")


class Resampled:
    """Logistic regression, after the classes have been made equal."""

    def __init__(self, how):
        self.how = how

    def fit(self, frame, *, rng):
        rare, common = sorted((rows for _, rows in frame.groupby("y").groups.items()), key=len)
        if self.how == "undersampling":
            common = rng.choice(common, len(rare), replace=False)
        else:
            rare = [*rare, *rng.choice(rare, len(common) - len(rare))]
        return NEWTON.fit(frame.loc[[*rare, *common]])


def imbalance():
    """Carriero and others (2025), scenario 5."""
    spread = np.eye(8)
    spread[:6, :6] = 0.8 * np.eye(6) + 0.2
    negative = stats.multivariate_normal(np.zeros(8), spread)
    positive = stats.multivariate_normal(np.full(8, 0.6043), 0.7 * spread)
    corrected = {how: Resampled(how) for how in ("undersampling", "oversampling")}
    names = ["auc", "calibration_intercept", "calibration_slope", "brier"]
    study = km.Study(
        "imbalance",
        distributions=[km.TwoGroups(negative, positive, prior=0.2)],
        estimators={"no correction": NEWTON, **corrected},
        outcomes=[km.Outcome(name, summary="mean") for name in names],
        n=[247],
        seeds=500,
    )
    published = {
        "no correction": [(0.8367, 0.0003), (-0.011, 0.005), (0.858, 0.003), (0.1224, 0.0001)],
        "undersampling": [(0.8234, 0.0004), (-1.668, 0.009), (0.683, 0.004), (0.1834, 0.0005)],
        "oversampling": [(0.8339, 0.0003), (-1.418, 0.004), (0.781, 0.003), (0.1667, 0.0002)],
    }
    results = study.run(progress=False)
    for at, outcome in enumerate(study.outcomes):
        for row in km.summarize(results, outcome).itertuples():
            yield f"{row.estimator}, {names[at]}", *published[row.estimator][at], row.mean, row.se


class Youden:
    """The cut that gives the sample its largest sum of sensitivity and specificity."""

    def fit(self, frame):
        rows = frame.sort_values("x1", ascending=False)
        positive = rows["y"].to_numpy()
        gain = positive.cumsum() / positive.sum() - (1 - positive).cumsum() / (1 - positive).sum()
        self.cut = rows["x1"].iloc[gain.argmax()]
        return self

    def predict(self, frame):
        return frame["x1"] >= self.cut


def cutpoints():
    """Leeflang and others (2008). Their abstract gives two digits, whose rounding is the error."""
    apparent = km.Validation("sensitivity", "apparent")
    study = km.Study(
        "cutpoints",
        distributions=[km.TwoGroups(stats.norm(0, 1), stats.norm(2, 1), prior=0.5)],
        methods=[Youden()],
        outcomes=[apparent],
        n=[40, 200],
        seeds=2000,
        integration_points=1024,
    )
    table = km.summarize(study.run(progress=False), km.Outcome(apparent.name, summary="median"))
    for row, published in zip(table.itertuples(), (0.90, 0.86), strict=True):
        error = (row.high - row.low) / (2 * 1.96)
        yield f"median sensitivity, n = {row.n}", published, 0.01 / 12**0.5, row.estimate, error


def validation():
    """The bias of four estimates of the AUC, against a simulation that was written by hand."""
    ways = [km.Validation("auc", how) for how in ("apparent", "split", "cv")]
    ways.append(km.Validation("auc", "bootstrap", resamples=25))
    study = km.Study(
        "validation",
        distributions=[km.FormulaLaw("y ~ .", [1] + [0] * 9, features=10)],
        estimators=[NEWTON],
        outcomes=ways,
        n=[100],
        seeds=500,
    )
    results = study.run(progress=False)
    by_hand = [(0.100, 0.003), (-0.022, 0.006), (-0.018, 0.005), (0.018, 0.004)]
    for way, source in zip(ways, by_hand, strict=True):
        row = km.performance(results, way.name).iloc[0]
        yield f"bias of the AUC, {way.how}", *source, row["bias"], row["bias_se"]


def measurement_error():
    """A predictor that is measured with more noise where the model is used."""

    def noisy(sd):
        def add_noise(frame, rng):
            return frame.assign(x1=frame["x1"] + rng.normal(0, sd, len(frame)))

        return km.Observed(km.FormulaLaw("y ~ x1", [np.log(4)], features=1), test=add_noise)

    study = km.Study(
        "measurement_error",
        distributions={str(sd): noisy(sd) for sd in (0.5, 1, 2)},
        estimators=[NEWTON],
        outcomes=["auc"],
        n=[1000],
        seeds=200,
    )
    for row in km.summarize(study.run(progress=False), "auc").itertuples():
        exact = auc_by_quadrature(float(row.distribution))
        yield f"AUC, noise SD {row.distribution}", exact, 0.0, row.mean, row.se


def auc_by_quadrature(sd):
    x = np.linspace(-8, 8, 801)
    cases, controls = (stats.norm.pdf(x) * special.expit(sign * np.log(4) * x) for sign in (1, -1))
    wins = cases[:, None] * controls * special.ndtr((x[:, None] - x) / (sd * 2**0.5))
    return 4 * integrate.trapezoid(integrate.trapezoid(wins, x), x)


def main(names):
    studies = {it.__name__: it for it in (imbalance, cutpoints, validation, measurement_error)}
    gaps = []
    print("| study | figure | source | here | combined errors apart |")
    for name in names or studies:
        for figure, source, its_error, found, error in studies[name]():
            gaps.append(abs(found - source) / np.hypot(error, its_error))
            numbers = f"{source:.5g} ({its_error:.2g}) | {found:.5g} ({error:.2g}) | {gaps[-1]:.1f}"
            print(f"| {name} | {figure} | {numbers} |", flush=True)
    return int(max(gaps) > 3)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
