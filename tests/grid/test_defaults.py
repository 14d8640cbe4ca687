"""What a study does when it is told nothing: all the rows, the smooth rule, and no metric."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import ndtr
from sklearn.linear_model import LogisticRegression

import karmic_sim as km


@pytest.fixture
def declare(declare):
    return partial(declare, split=None, threshold_rules=None)


def conclusion(study, folder):
    study.report(study.run(), folder)
    return (folder / "summary.md").read_text().split("\n\n")[1]


def test_the_model_is_the_mle_of_all_the_rows(declare):
    one = declare(n=[300]).replay(seed=0)
    mle = sm.Logit(one.data["y"], sm.add_constant(one.data[["x1", "x2"]])).fit(disp=0)
    assert one.n_train == 300
    np.testing.assert_allclose(one.fit.params, mle.params, rtol=1e-6)


def test_an_estimator_equals_itself_as_a_method(declare):
    glm = km.GLM()
    study = declare(estimators=[glm], methods={"method": km.TwoStep(glm, cv=5)}, measures=["auc"])
    results = study.run()
    as_estimator = results.sel(estimator="glm", threshold_rule="smooth")
    as_method = results.sel(estimator="method", threshold_rule="own")
    for name in ("excess", "threshold", "auc"):
        assert as_estimator[name].notnull().all()
        np.testing.assert_array_equal(as_estimator[name], as_method[name])


def test_a_claim_of_the_papers_brings_its_algorithm(declare):
    paper = declare(claims=["estimation_rate"]).run()
    assert paper["excess"].equals(declare(split=0.5, threshold_rules=["bisection"]).run()["excess"])
    own = declare(claims=[km.RateClaim("excess", -1)]).run()
    assert own["excess"].equals(declare().run()["excess"])


def test_the_main_theorem_is_not_judged_on_cross_fitted_thresholds(declare):
    study = declare(claims=["two_step_rate"], vary={"split": [0.5, 1]})
    verdicts = study.judge(study.run()).set_index("split")
    assert verdicts["assumptions_met"].to_dict() == {0.5: True, 1: False}
    assert "rows that the model did not fit" in verdicts.loc[1, "reason"]


def test_n_train_is_that_of_each_contender(declare):
    methods = {"share": km.TwoStep(km.GLM(), split=0.25), "whole": LogisticRegression()}
    rows = declare(methods=methods, split=0.5, n=[200], seeds=1).run()["n_train"].sel(n=200)
    assert rows.to_series().to_dict() == {"glm": 100, "share": 50, "whole": 200}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, None),
        ({"split": 0.5}, "Each model is fitted to only a part of the sample: 150 of 300 rows."),
        ({"vary": {"split": [0.2, 1]}}, "Some models are fitted to only a part of the sample: 60 "),
        ({"methods": {"mine": km.TwoStep(km.GLM(), split=0.7)}}, "With mine the model is fitted"),
    ],
)
def test_the_conclusion_gives_the_rows_of_a_model_that_lacks_some(declare, changes, said, tmp_path):
    text = conclusion(declare(n=[300], outcomes=["auc"], **changes), tmp_path)
    assert said in text if said else "part of the sample" not in text


@pytest.mark.filterwarnings("error:the results do not match")
def test_without_a_metric_the_measures_are_exact_and_no_caption_names_one(declare, tmp_path):
    study = declare(metrics=(), threshold_rules=[0.2], outcomes=["auc", "sensitivity"], n=[300])
    results = study.run()
    intercept, *slopes = study.replay(seed=0).fit.params
    length = np.hypot(*slopes)
    first = results.isel(seed=0)
    assert first["auc"].item() == pytest.approx(ndtr(2**0.5 * slopes[0] / length), abs=1e-3)
    beyond = (intercept + slopes[0] - np.log(0.2 / 0.8)) / length
    assert first["sensitivity"].item() == pytest.approx(ndtr(beyond))
    for name in ("excess", "utility", "bayes_threshold", "bayes_utility"):
        assert results[name].isnull().all()
    assert km.failures(results).empty

    page = study.report(results, tmp_path).read_text().partition("How to reproduce it</h2>")[0]
    words = page.partition("</style>")[2]
    assert "the metric" not in words.lower() and "excess" not in words


def test_without_a_metric_no_fold_is_fitted(declare):
    class Counted:
        def fit(self, frame, *, rng=None):
            assert len(frame) == 300
            return km.GLM().fit(frame)

    results = declare(estimators=[Counted()], metrics=(), outcomes=["brier"], n=[300]).run()
    assert results["brier"].notnull().all() and km.failures(results).empty


@pytest.mark.parametrize(
    ("changes", "reader"),
    [
        ({"outcomes": ["excess"]}, "the outcome 'excess'"),
        ({"outcomes": ["sensitivity"]}, "the rule 'smooth'"),
        ({"measures": ["disagreement"]}, "the measure 'disagreement'"),
        ({"measures": {"mine": lambda one: one.bayes_threshold}}, "the measure 'mine'"),
        ({"claims": ["margin"]}, "the claim 'margin'"),
        ({"claims": [km.RateClaim("excess", -1)]}, "the claim 'excess_rate'"),
        ({"distributions": [km.GaussianMargin()]}, "a family of laws"),
        ({"methods": [lambda metric: LogisticRegression()]}, "this method"),
    ],
)
def test_whatever_reads_a_metric_asks_for_one(declare, changes, reader):
    with pytest.raises(km.KarmicError, match=f"{reader}.* needs a metric"):
        declare(**{"metrics": (), "outcomes": ["auc"]} | changes)
