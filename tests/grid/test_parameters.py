"""`vary`, `exclude` and a claim's exponent find a parameter in one way."""

import itertools

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import karmic_sim as km

NOISY = km.LabelNoise(km.Gaussian(prior=0.7, dim=2), 0.1)


def test_exclude_gets_the_real_value_of_a_varied_parameter(declare):
    study = declare(vary={"penalty": [None, "firth"]}, exclude=lambda penalty: penalty is not None)
    assert (study.run()["status"] == 8).all("seed").sel(n=256).values.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("name", ["prior", "law__prior", "law_prior"])
def test_each_spelling_reaches_a_wrapped_law_from_all_three(declare, name):
    rate = km.RateClaim("excess", lambda cell: -cell[name])
    study = declare(distributions=NOISY, vary={name: [0.2, 0.4]}, claims=rate, seeds=2)
    assert study.judge(results := study.run())["predicted"].tolist() == [-0.2, -0.4]
    assert results["positive_rate"].values.ravel().tolist() == pytest.approx([0.2, 0.4])
    laws = {"noisy": NOISY, "other": km.HolderMargin()}
    kept = declare(distributions=laws, exclude=lambda cell: cell.get(name) == 0.7).plan().points()
    assert {point["distribution"] for point in kept} == {"other"}


@pytest.mark.parametrize(
    "typo",
    [
        {"vary": {"prier": [0.1]}},
        {"exclude": lambda prier: prier == 0.1},
        {"claims": km.RateClaim("excess", lambda prier: -1 if prier == 0.1 else -0.5)},
    ],
)
def test_a_misspelt_parameter_is_refused(declare, typo):
    with pytest.raises(km.KarmicError, match=r"'prier'\. Did you mean 'prior'"):
        declare(**typo)


@pytest.mark.parametrize(
    ("field", "function", "name"),
    [
        ("estimators", lambda n: km.GLM(penalty="ridge", strength=n / 10), "strength"),
        ("distributions", lambda n: km.LabelNoise(km.Gaussian(prior=20 / n), 0.1), "prior"),
        ("methods", lambda n: lambda metric: LogisticRegression(C=1 / n), "C"),
    ],
)
def test_vary_refuses_to_overwrite_what_by_n_sets(declare, field, function, name):
    with pytest.raises(km.KarmicError, match=f"{name!r} would overwrite what a by_n sets"):
        declare(**{field: [km.by_n(function)]}, vary={name: [0.1, 0.2]})


def test_one_column_and_all_columns_are_two_values(declare):
    def study(*values):
        tree = DecisionTreeClassifier(max_depth=2)
        return declare(estimators=[], methods=tree, vary={"max_features": values}, n=256)

    both = study(1, 1.0)
    results = both.run()
    for value in (1, 1.0):
        own = results["excess"].sel(max_features=str(value)).values.ravel()
        assert own.tolist() == study(value).run()["excess"].values.ravel().tolist()
        assert both.replay(seed=3, max_features=value).excess == own[3]
    assert len(km.compare(results, "max_features", 1.0).query("max_features == '1'")) == 1


def test_a_varied_name_with_a_slash_is_stored(declare, tmp_path):
    law = km.FormulaLaw("y ~ I(age/10)", [1], pd.DataFrame({"age": range(-20, 20)}))
    results = declare(distributions=law, vary={"I(age/10)": iter([0.5, 1])}).run(store=tmp_path)
    assert km.load(tmp_path).identical(results) and results.sizes["I(age/10)"] == 2


def test_an_excluded_baseline_is_not_called_misspelt(declare):
    estimators = {"a": km.GLM(), "b": km.GLM("y ~ x1")}
    results = declare(estimators=estimators, exclude=lambda estimator: estimator == "a").run()
    with pytest.raises(km.KarmicError) as refusal:
        km.compare(results, "estimator", "a")
    assert "'a'" in str(refusal.value) and "Did you mean" not in str(refusal.value)


def test_any_selection_can_be_reduced_over_seeds(declare):
    results = declare(
        threshold_rules=["bisection", 0.5],
        methods=[km.TwoStep(km.GLM(engine="newton"))],
        outcomes=["excess", "net_benefit"],
        vary={"penalty": [None, "firth"]},
        n=[100],
        seeds=2,
    ).run()
    dims = ["estimator", "threshold_rule", "penalty", "risk"]
    for chosen in (it for count in range(5) for it in itertools.combinations(dims, count)):
        part = results.isel(dict.fromkeys(chosen, 0))
        for reduction in ("mean", "median", "max", "count"):
            reduced = getattr(part, reduction)("seed")
            assert reduced["excess"].equals(getattr(part["excess"], reduction)("seed"))
