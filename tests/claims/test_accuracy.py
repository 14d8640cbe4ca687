"""The ranking of several estimates of one truth, held against planted errors."""

import numpy as np
import pytest
from scipy import stats

import karmic_sim as km
from karmic_sim.claims.statements import Answer, error_rankings, shared_level
from karmic_sim.reporting.page.conclusions import ErrorWording
from karmic_sim.results.names import using_names
from karmic_sim.results.view import Results

WAYS, SEEDS = ("apparent", "split", "cv"), 200


@pytest.fixture(scope="module")
def skeleton(declare):
    ways = [km.Validation("auc", how) for how in WAYS]
    results = declare(outcomes=[*ways, km.Validation("brier", "apparent")], seeds=1).run()
    return results.isel(seed=[0] * SEEDS).assign_coords(seed=range(SEEDS))


def ranked(skeleton, errors):
    truth = skeleton["auc"]
    planted = {
        f"auc_{how}": skeleton[f"auc_{how}"].copy(data=truth.values + error.reshape(truth.shape))
        for how, error in zip(WAYS, errors, strict=True)
    }
    results = Results(skeleton.assign(planted))
    (accuracy,) = error_rankings([Answer(results, outcome) for outcome in results.outcomes])
    return accuracy, accuracy.statements(shared_level([accuracy]))


def test_the_least_rmse_wins_although_it_has_the_most_bias(skeleton):
    noise = np.random.default_rng(0).choice([-1, 1], size=(3, 2, SEEDS))
    errors = [0.03 + 0 * noise[0], 0.09 * noise[1], 0.05 * noise[2]]
    accuracy, (best, *_) = ranked(skeleton, errors)
    assert best.sizes == pytest.approx([0.02, 0.02])
    with using_names([(accuracy.results, {})]):
        assert ErrorWording(accuracy).sentence(best) == (
            "The apparent AUC has the least RMSE in both settings: that of the cross-validated AUC "
            "is 1.7 times as large."
        )


def test_equal_rmses_are_seldom_told_apart(skeleton):
    rng, wrong = np.random.default_rng(1), 0
    for _ in range(60):
        noise = rng.normal(size=(3, 2, SEEDS))
        errors = [0.03 + 0.04 * noise[0], 0.05 * noise[1], 0.03 * noise[1] + 0.04 * noise[2]]
        accuracy, statements = ranked(skeleton, errors)
        wrong += [(it.kind, len(it.rows)) for it in statements] != [("tie", 6)]
    assert accuracy.test_count == 6 and wrong <= stats.binom.ppf(0.999, 60, 0.05)
