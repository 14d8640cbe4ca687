import os
import shutil
from types import SimpleNamespace

import pytest

import karmic_sim as km

ODD_LABELS = ["<b>a&b</b>", "50%_x$", "=1+1", "../x", "Größe α", r"_$\bad{$ [1]"]


def reported(study, folder):
    results = study.run(workers=0, progress=False)
    page = study.report(results, folder / "report")
    return SimpleNamespace(study=study, results=results, page=page, folder=page.parent)


@pytest.fixture(scope="session")
def program():
    def find(name):
        if path := shutil.which(name):
            return path
        if os.environ.get("CI"):
            pytest.fail(f"{name} is not installed")
        pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def margin(tmp_path_factory):
    """The KS lemma fails inside its assumptions by the counterexample, and outside at α = 0.5."""
    study = km.Study(
        name="margin",
        distributions=[km.GaussianMargin(separation=1.5, prior=0.4, dim=2)],
        estimators=[km.GLM("y ~ .", engine="newton")],
        threshold_rules=["bisection", "oracle"],
        metrics=["f1"],
        n=[256, 1024, 4096, 16384],
        alpha=[0.5, 1],
        seeds=60,
        claims=[km.claim("ks_bound", counterexample=True), "plug_in_rate"],
    )
    return reported(study, tmp_path_factory.mktemp("margin"))


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """Every name that a user can choose is one that some format would misread."""
    markup, dollar, formula, path, accents, tex = ODD_LABELS
    study = km.Study(
        name=f"{path} {markup} {dollar}",
        description=f"{markup} costs $1 or $2",
        distributions={accents: km.Gaussian(dim=1)},
        estimators={path: km.GLM("y ~ ."), tex: km.GLM("y ~ .", link="probit")},
        threshold_rules={dollar: "bisection", formula: "empirical", markup: 0.5},
        metrics={"日本 `x` | #~^": "f1"},
        measures={dollar: lambda replication: replication.excess},
        n=[256, 512],
        seeds=12,
        claims=[km.RateClaim(dollar, -1, name=f"{path}{markup}$x$")],
    )
    made = reported(study, tmp_path_factory.mktemp("odd"))
    made.labels = ODD_LABELS
    return made


@pytest.fixture(scope="session")
def audit(tmp_path_factory):
    """A suite with every built-in claim, one of them twice."""
    from karmic_sim.claims.registry import CLAIMS

    common = {"estimators": [km.GLM("y ~ .")], "metrics": ["f1"], "seeds": 12}
    every = km.Study(
        name="every",
        distributions=[km.Gaussian(dim=2)],
        n=[256, 512, 1024],
        claims=[*CLAIMS, km.claim("plug_in_rate", rules=[0.5])],
        **common,
    )
    varied = km.Study(
        name="a/b", distributions=[km.Gaussian()], n=[256], vary={"prior": [0.3, 0.5]}, **common
    )
    return reported(km.Suite("audit", [every, varied]), tmp_path_factory.mktemp("audit"))


@pytest.fixture(scope="session")
def varied(tmp_path_factory):
    """Built-ins of every kind, under their default labels."""
    gaussian = km.Gaussian(prior=0.3)
    study = km.Study(
        name="every_kind",
        distributions=[
            km.HolderMargin(),
            km.LabelNoise(km.FormulaLaw("y ~ .", [1.5], 1, prevalence=0.4), rate=0.1),
            km.Shifted(gaussian, km.Gaussian()),
        ],
        estimators=[
            km.GLM(engine="newton"),
            km.GLM(engine="newton", penalty="firth"),
            km.LocalPolynomial(bandwidth=0.5),
            km.by_n(lambda n: km.NadarayaWatson(bandwidth=n**-0.2)),
        ],
        threshold_rules=[0.4, "smooth"],
        methods=[km.TwoStep(km.GLM(engine="newton"), cv=2)],
        metrics=["cohen_kappa"],
        outcomes=["log_loss", "excess"],
        measures=["sup_error"],
        n=[128, 256],
        seeds=3,
        integration_points=1024,
    )
    return reported(study, tmp_path_factory.mktemp("varied"))
