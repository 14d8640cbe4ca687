"""Searches whose answers have closed forms, and those that have no answer."""

import math
import warnings

import numpy as np
import pytest
from scipy import stats

import karmic_sim as km
from karmic_sim.base.errors import SpecificationError
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.results.crossing import Means, crossing
from karmic_sim.store.loading import store_status

LAW = km.Gaussian(prior=0.3, dim=2)


def noise(run):
    """The mean of a standard normal feature."""
    return float(np.mean(run.data["x2"].to_numpy()))


def square(run):
    return noise(run) ** 2


def search(solve, **changes):
    arguments = {"distributions": [LAW], "estimators": [km.GLM(engine="newton")], "n": [30, 1000]}
    return km.Study("search", solve=solve, **arguments | {"seeds": 2000} | changes)


def answer(study):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = study.solution(study.run())
    assert {str(it.message) for it in caught} == {*table.loc[table["value"].isna(), "reason"]}
    return table


@pytest.mark.parametrize(
    ("outcome", "target", "truth"),
    [
        (square, 0.01, 100),
        (km.Outcome(noise, summary=0.9), 0.1, (stats.norm.ppf(0.9) / 0.1) ** 2),
        (km.Outcome(noise, within=(-0.1, 0.1)), 0.7, (stats.norm.ppf(0.85) / 0.1) ** 2),
    ],
)
def test_a_mean_a_quantile_and_a_share_meet_their_closed_forms(outcome, target, truth):
    [row] = answer(search(km.Solve(outcome, target, precision=0.2))).itertuples()
    assert 0.8 * row.value <= row.low < row.value < row.high <= 1.2 * row.value
    assert abs(row.value - truth) < row.high - row.low
    assert row.events == pytest.approx(0.3 * row.value) and not row.reason


def test_a_varied_number_is_solved_for_in_every_other_setting():
    study = search(
        km.Solve("auc", 0.85, along="separation", precision=0.01),
        distributions=[km.Gaussian()],
        n=[50, 200],
        vary={"separation": [1, 3]},
    )
    table = answer(study)
    # On one feature any fit of the right sign has the law's own AUC.
    assert table["n"].tolist() == [50, 200]
    assert table["value"].tolist() == pytest.approx([2**0.5 * stats.norm.ppf(0.85)] * 2, rel=2e-3)
    said = Contents(study.subject(study.run())).opening.conclusion
    assert "mean AUC is 0.85 at separation = 1.46" in said


def test_the_limits_of_a_crossing_cover_it_and_allow_for_shared_samples():
    rng, at, used = np.random.default_rng(0), np.array([-2, -1, -0.1, 0.1, 1, 2]), np.full(6, 500)
    for correlation in (0, 0.9):
        covariance = 0.02**2 * np.where(np.eye(6), 1, correlation)
        draws = rng.multivariate_normal(1 - np.exp(-at / 2), covariance, 400)
        found = [crossing(Means(at, value, covariance, used)) for value in draws]
        assert 0.92 <= np.mean([it.low <= 0 <= it.high for it in found]) <= 0.985


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    study = search(km.Solve("l1", 0.04, precision=0.1), variance_reduction=True)
    store = tmp_path_factory.mktemp("search")
    return study, study.run(store=store), store


def test_a_search_is_one_declaration_of_its_store(stored):
    study, results, store = stored
    assert km.load(store).identical(results) and study.run(store=store).identical(results)
    assert len(list((store / "declarations").iterdir())) == 1
    assert store_status(store).missing == 0


def test_workers_give_the_same_answer(stored):
    study, results, _ = stored
    assert study.run(workers=2).equals(results)


def test_a_search_goes_on_after_an_interruption_and_to_a_finer_precision(tmp_path, monkeypatch):
    coarse, fine = (search(km.Solve("l1", 0.04, precision=it)) for it in (0.2, 0.05))
    fit, calls = km.GLM.fit, []

    def counted(*arguments, **options):
        calls.append(1)
        if len(calls) == 200:
            raise KeyboardInterrupt
        return fit(*arguments, **options)

    monkeypatch.setattr(km.GLM, "fit", counted)
    calls[:] = [1] * 200
    whole = fine.run()
    assert len(calls) - 200 == fine.solution(whole)["replications"].item()
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        coarse.run(store=tmp_path)
    first = coarse.solution(coarse.run(store=tmp_path))["replications"].item()
    calls[:] = [1] * 200
    assert fine.run(store=tmp_path).equals(whole)
    added = fine.solution(whole)["replications"].item() - first
    assert 0 < added <= len(calls) - 200 < added + first / 2


def test_the_report_opens_with_the_answer_and_draws_the_target(stored):
    study, results, _ = stored
    [row] = study.solution(results).itertuples()
    contents = Contents(study.subject(results))
    assert f"reaches 0.04 at {math.ceil(row.value)} rows (95% limits {int(row.low)} to " in (
        contents.opening.conclusion
    )
    assert f"about {row.events:.0f} events" in contents.opening.conclusion
    drawn = {trace.label: trace for trace in contents.opening.figure.traces}
    assert drawn["target"].y[0] == 0.04 and drawn["answer"].x[0] == row.value
    assert not contents.opening.alerts


def test_a_value_that_the_search_added_can_be_replayed(stored):
    study, results, _ = stored
    n = results["n"].values[2]
    assert len(study.replay(seed=0, n=n).data) == n


def hump(run):
    return -abs(math.log(len(run.data) / 170)) + noise(run) / 10


def patchy(run):
    return math.nan if noise(run) > 0 else square(run)


@pytest.mark.parametrize(
    ("outcome", "target", "said"),
    [
        (square, 1e-4, r"It is 0\.00\d+ at n = 1,000\. Widen the search to larger n"),
        (square, 0.5, r"It is 0\.0\d+ at n = 30\. Widen the search to smaller n"),
        ("auc", 0.95, rf"No larger n can reach it.* AUC is {stats.norm.cdf(2**0.5):.4f}"),
        (km.Outcome("auc", within=(0.95, None)), 0.8, "No larger n can reach it"),
        (km.Outcome(square, summary="median"), 50, "smaller n"),
        ("l1", 0, "stays above 0 .* No larger n can reach it"),
        (km.Outcome("net_benefit", at=0.2), 0.6, "stays below 0.6 .* No larger n can reach it"),
        (lambda run: 1.0, 2, "does not clearly change"),
        (hump, -1, "not monotone"),
        (hump, 1, "not monotone"),
        (patchy, 0.01, "no finite value in too many replications"),
    ],
)
def test_without_an_answer_there_is_no_number_but_a_reason(outcome, target, said):
    table = answer(search(km.Solve(outcome, target)))
    assert table[["value", "low", "high"]].isna().all(axis=None)
    assert table["reason"].str.contains(said).item(), table["reason"].item()
    assert table["replications"].item() < 1000


def test_what_is_said_of_the_law_is_said_only_where_it_holds():
    shifted = [km.Shifted(km.Gaussian(prior=0.5, dim=2), LAW)]
    table = answer(search(km.Solve(square, 0.01), distributions=shifted, seeds=20, n=[10, 3000]))
    assert table["events"].isna().all()
    growing = [km.by_n(lambda n: km.Gaussian(separation=0.5 + n / 500))]
    assert "larger n." in answer(search(km.Solve("auc", 0.999), distributions=growing))["reason"][0]
    cut = search(km.Solve("l1", 0.01), exclude=lambda n: n > 100)
    assert "design excludes" in answer(cut)["reason"][0]


def test_the_results_of_another_study_are_not_taken_in_silence(stored):
    study, results, _ = stored
    with pytest.warns(UserWarning, match="do not match"):
        study.replace(distributions=[km.Gaussian(prior=0.3, dim=9)]).solution(results)


def test_too_few_seeds_give_wide_limits_and_say_so():
    study = search(km.Solve("l1", 0.04, precision=0.001), seeds=50)
    results = study.run()
    assert results["l1"].count("seed").max() == 50
    assert "for a precision of 0.1%" in study.solution(results)["reason"].item()


@pytest.mark.parametrize(
    ("solve", "changes", "said"),
    [
        (km.Solve("auc", 0.8, along="size"), {}, "unknown dimension to solve along"),
        (km.Solve("auc", 0.8), {"n": [100]}, "at least two numbers for n"),
        (km.Solve(km.Outcome("auc", within=(0.8, 1)), 80), {}, "between 0 and 1"),
        (km.Solve("auc", 0.8), {"precision": 0.1}, "solve or precision"),
        (km.Solve("excess", 0.01), {}, "needs a metric"),
        (km.Solve("auc", 0.8), {"claims": [km.BoundClaim("auc", at_least=0.7)]}, "solve or claims"),
        ("auc", {}, "must be a Solve"),
    ],
)
def test_a_question_that_cannot_be_asked_is_refused_at_once(solve, changes, said):
    with pytest.raises(SpecificationError, match=said):
        search(solve, **changes)
