"""The keys and values of each release. A failure here would orphan or change users' stores."""

import json
import runpy
import shutil
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest import mock

import pytest
import sklearn
import xarray as xr

import karmic_sim as km
from karmic_sim import Study, TwoStep
from karmic_sim.engine.ledger import Ledger
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.results.records import Status
from karmic_sim.results.view import Results
from karmic_sim.sklearn import TwoStepClassifier

HERE = Path(__file__).parent
RELEASES = {
    "3f31d5f": ["metrics", "families", "estimators", "empirical", "own"],
    "f89f1d8": ["methods", "laws", "sized", "standard", "precise", "separated", "edition"],
}
CORRECTED = {("3f31d5f", "own"), ("f89f1d8", "laws"), ("f89f1d8", "standard")}
"""The first two gain the error of a reference sample, and the last had clipped predictions."""
OF_SCORES = ("auc", "brier", "log_loss", "calibration_slope", "calibration_intercept")
each_study = pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release, names in RELEASES.items() for name in names]
)


def tuner_as_released(kind, *given, **options):
    """With the changelog's step for a tuner that names no folds."""
    paper = {} if "cv" in options else {"cv": None, "threshold_rule": "bisection"}
    return kind(*given, **paper | options)


def study_as_released(*given, **options):
    """With the changelog's steps for a study of estimators."""
    paper = {"split": 0.5, "threshold_rules": ["bisection"]} if "estimators" in options else {}
    if "split" in options.get("vary", ()):
        del paper["split"]
    return Study(*given, **paper | options)


@cache
def studies(release):
    classifier = partial(tuner_as_released, TwoStepClassifier, random_state=None)
    with (
        mock.patch("karmic_sim.Study", study_as_released),
        mock.patch("karmic_sim.TwoStep", partial(tuner_as_released, TwoStep)),
        mock.patch("karmic_sim.sklearn.TwoStepClassifier", classifier),
    ):
        suite = runpy.run_path(HERE / release / "declarations.py")["suite"]
    return {study.name: with_theory_bandwidths(study) for study in suite.studies}


def with_theory_bandwidths(study):
    """The releases took the theory's bandwidth by default on the Gaussian laws too."""

    def named(model):
        if isinstance(model, km.NadarayaWatson | km.LocalPolynomial) and model.bandwidth is None:
            return replace(model, bandwidth="theory")
        return model

    if study.name == "families":
        return study.replace(estimators=[named(model) for model in study.estimators])
    if study.name == "estimators":
        return study.replace(estimators={k: named(it) for k, it in study.estimators.items()})
    return study


@cache
def stored(release):
    return km.load(HERE / release / "store")


def versions_of(released):
    return json.loads(released.attrs["provenance"])[0]["versions"]


def corrected(released):
    """The results that were stored without a value, for separation or for too many folds."""
    texts = json.loads(released["message"].attrs["texts"])
    of_folds = [code for code, text in enumerate(texts) if text.startswith("cv=")]
    return (released["status"] == 4) | released["message"].isin(of_folds)


@each_study
def test_the_store_opens_whole_and_computes_only_the_corrected_results(
    release, name, tmp_path, monkeypatch
):
    released = stored(release)[name]
    assert (released["status"] != 2).all()
    copy = shutil.copytree(HERE / release / "store" / "studies" / name, tmp_path / "store")
    computed, record = [], Ledger.record

    def counting(ledger, batch, records):
        # A batch that shows the names of a measure's numbers is a trial, and is not kept.
        if not records.new_shapes:
            computed.append(batch.size)
        record(ledger, batch, records)

    monkeypatch.setattr(Ledger, "record", counting)
    resumed, outdated = studies(release)[name].run(store=copy), corrected(released)
    of_scikit = released["estimator"].isin(["scikit", "classifier", "by metric"])
    if name == "methods" and versions_of(released)["scikit-learn"] != sklearn.__version__:
        # A model's key holds its parameters, and another version may have others.
        assert sum(computed) <= ((released["status"] < Status.NOT_RUN) & of_scikit).sum()
        outdated, released = outdated | of_scikit, released.where(~of_scikit)
    elif (release, name) in CORRECTED:
        assert computed
    else:
        assert sum(computed) == outdated.sum() and bool(computed) == (name == "separated")
    assert resumed["excess"].where(~outdated).equals(released["excess"])
    assert ((resumed["status"] == -1) >= (released["status"] == 4)).all()
    assert (resumed["excess"].notnull() >= (released["status"] == 4)).all()
    computed.clear()
    assert studies(release)[name].run(store=copy).equals(resumed) and not computed


@each_study
def test_a_fresh_run_gives_the_stored_values_and_facts(release, name):
    released, fresh = stored(release)[name], studies(release)[name].run()
    if name == "families":
        # A smoother has flat spots, where the processor's rounding decides a tie. The release's
        # own KS distance moves by a point or two of the integration between machines.
        smoother = {"estimator": "nadaraya_watson"}
        gap = abs(fresh["ks"] - released["ks"]).sel(smoother)
        assert gap.max() < 3 / 1024 and (gap > 1e-10).sum() <= 2
        fresh["ks"].loc[smoother] = released["ks"].sel(smoother)
    if name == "separated":
        assert km.failures(fresh).query("status > 1").empty
        released, fresh = (
            it[["excess", "utility", "threshold", "status"]].where(~corrected(released))
            for it in (released, fresh)
        )
    if name == "standard":
        # The release clipped predictions of 0 and 1, of which only k-NN has any.
        for variable in ("log_loss", "calibration_slope", "calibration_intercept"):
            for clipped in (variable, f"{variable}_error"):
                new, old = (each[clipped].sel(estimator="knn") for each in (fresh, released))
                assert (new != old).all()
                fresh[clipped].loc[{"estimator": "knn"}] = old
    if name == "methods":  # The release gave only the estimator's rows.
        fresh["n_train"] = fresh["n_train"].sel(estimator="glm", drop=True)
    for variable in set(OF_SCORES).intersection(released.data_vars):
        # The release took points where there is now quadrature. Its errors have 7 degrees of
        # freedom.
        error = f"{variable}_error"
        is_exact = fresh[error] == 0
        assert (abs(fresh[variable] - released[variable]) <= 5 * released[error] + 1e-10).all()
        for each in (variable, error):
            fresh[each] = fresh[each].where(~is_exact, released[each])
    for variable in released.data_vars:
        xr.testing.assert_allclose(fresh[variable], released[variable], rtol=1e-7, atol=1e-10)


@each_study
def test_without_the_steps_no_old_value_is_taken_for_a_new_one(release, name, tmp_path):
    suite = runpy.run_path(HERE / release / "declarations.py")["suite"]
    study = next(study for study in suite.studies if study.name == name)
    copy = shutil.copytree(HERE / release / "store" / "studies" / name, tmp_path / "store")
    resumed, fresh = study.run(store=copy), study.run()
    for variable in ("excess", "threshold"):
        xr.testing.assert_allclose(resumed[variable], fresh[variable], rtol=1e-7, atol=1e-10)


@each_study
def test_released_results_have_the_fits_of_a_fresh_run(release, name):
    study = studies(release)[name]
    fresh = study.run()
    if name == "methods":  # A release did not record that this one is fitted for each metric.
        fresh["fit_id"].loc[{"estimator": "by metric"}] = 0
    assert Fits(Results(stored(release)[name])).total == Fits(Results(fresh)).total


def test_a_released_method_is_not_said_to_have_the_estimators_rows():
    study = studies("f89f1d8")["methods"].replace(names={"glm": "the MLE"})
    subject = study.subject(stored("f89f1d8")["methods"])
    said = "With the MLE the model is fitted to only a part of the sample: 150 of 300 rows."
    assert said in Contents(subject).opening.conclusion


@each_study
def test_a_selection_of_released_results_has_its_rows_of_the_summary(release, name):
    released = stored(release)[name]
    whole = km.summarize(released).query("n_used > 0")
    for dim in set(released["excess"].dims) - {"seed"}:
        label = whole[dim].iloc[0]
        part = km.summarize(released.sel({dim: label})).query("n_used > 0")
        assert part["mean"].tolist() == pytest.approx(whole.loc[whole[dim] == label, "mean"])
