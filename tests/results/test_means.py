"""The adjusted mean, on numbers whose mean is known."""

import numpy as np
import pytest

from karmic_sim.results import means
from karmic_sim.results.means import estimate, estimate_ratio


def quadratic(shape, noise=0.3):
    """Skewed values of mean 3, a control that explains most of them, and five idle ones."""
    rng = np.random.default_rng(0)
    square = rng.chisquare(3, shape)
    return square + noise * rng.normal(size=shape), [square - 3, *rng.normal(size=(5, *shape))]


def test_the_mean_is_unbiased_with_the_variance_that_theory_gives_and_intervals_cover():
    values, controls = quadratic((1000, 100))
    found = estimate(values, controls)
    assert abs(found.mean.mean() - 3) < 3 * found.mean.std() / np.sqrt(1000)
    assert found.mean.std() == pytest.approx(0.3 / 10, rel=0.1)
    assert 0.93 < np.mean(np.abs(found.mean - 3) < 1.984 * found.error) < 0.97
    assert np.median(found.gain) == pytest.approx(6.09 / 0.09, rel=0.2)


@pytest.mark.parametrize("seeds", [20, 100])
def test_wild_and_useless_controls_do_no_harm(seeds):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(500, seeds))
    found = estimate(values, list(rng.standard_t(2, size=(12, 500, seeds))))
    plain = estimate(values)
    assert (found.error <= plain.error).all()
    errors = [np.mean((each.mean - np.exp(0.5)) ** 2) for each in (found, plain)]
    assert errors[0] < 1.05 * errors[1]


def test_each_reason_for_a_plain_mean():
    values, controls = quadratic((6, 100))
    planned = np.ones(values.shape, dtype=bool)
    values[1, 7] = np.nan
    planned[2, 10:] = False
    values[3] = 2.5
    for control in controls:
        control[4] = np.nan
    controls[0][5] += 10
    found = estimate(values, controls, planned)
    assert found.plain_because.tolist() == [
        *("", means.INCOMPLETE, means.TOO_FEW, means.NO_HELP, means.NO_CONTROLS, means.NO_HELP)
    ]
    assert found.mean[1:] == pytest.approx(np.nanmean(np.where(planned, values, np.nan), 1)[1:])
    assert (found.gain[1:] == 1).all()


def test_a_reason_tells_failed_fits_and_missing_controls_from_useless_ones():
    values, controls = quadratic((2, 100))
    values[0] = np.nan
    for control in controls:
        control[0], control[1, 50:] = np.nan, np.nan
    reasons = estimate(values, controls).plain_because.tolist()
    assert reasons == [means.INCOMPLETE, means.CONTROLS_INCOMPLETE]


def test_controls_with_rare_huge_values_do_not_spoil_the_coverage():
    rng = np.random.default_rng(0)
    usual, noise = rng.normal(size=(2, 1000, 100))
    control = usual + 300 * ((rng.random(usual.shape) < 0.002) - 0.002)
    found = estimate(0.6 * usual + noise, [control])
    assert np.mean(np.abs(found.mean) < 1.984 * found.error) > 0.92


def test_repeated_and_constant_controls_and_their_units_change_little():
    values, (control, *_) = quadratic((200,))
    alone = estimate(values, [control])
    crowded = estimate(values, [1e-30 * control, 1e30 * control, np.zeros(200)])
    assert crowded.mean == pytest.approx(alone.mean, abs=0.01 * alone.error)


def test_a_ratio_is_adjusted_and_its_interval_covers():
    values, controls = quadratic((400, 100))
    ratio, error, *_ = estimate_ratio(values, 2 + controls[1] / 3, controls)
    assert np.log(ratio).std() == pytest.approx(0.01, rel=0.2)
    assert 0.92 < np.mean(np.abs(ratio - 1.5) < 1.984 * error) < 0.98
