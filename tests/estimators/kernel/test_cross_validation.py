import numpy as np
import pytest

from karmic_sim.estimators.kernel import cross_validation
from karmic_sim.estimators.kernel.cross_validation import cross_validate, leave_one_out
from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.weights import KERNELS

pytestmark = pytest.mark.filterwarnings("error")

EPANECHNIKOV, GAUSSIAN = KERNELS["epanechnikov"], KERNELS["gaussian"]


def waves(dim, size, frequency, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(dim, size))
    return points, (rng.random(size) < 0.5 + 0.4 * np.sin(frequency * points[0])).astype(float)


def gaussian_score(points, y, bandwidth):
    offsets = (points[:, :, None] - points[:, None, :]) / bandwidth[:, None, None]
    weights = np.exp(-0.5 * (offsets**2).sum(axis=0)) + 1e-300
    np.fill_diagonal(weights, 0)
    return np.mean((y - weights @ y / weights.sum(axis=1)) ** 2)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_no_multiple_of_the_chosen_bandwidth_scores_better(dim):
    points, y = waves(dim, 400, 2)
    chosen = cross_validate(points, y, GAUSSIAN, 0)
    best = min(gaussian_score(points, y, k * chosen) for k in np.geomspace(0.2, 10, 40))
    assert gaussian_score(points, y, chosen) <= best * 1.001


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_the_grid_leaves_one_out_as_the_exact_path_does(dim, degree):
    data = ExactSmoother(*waves(dim, 1000, 2), np.full(dim, 0.8), EPANECHNIKOV, degree)
    np.testing.assert_allclose(leave_one_out(data), data.leave_one_out(np.arange(1000)), atol=0.01)


@pytest.mark.parametrize(("dim", "frequency"), [(1, 2), (1, 40), (2, 2), (2, 8)])
def test_an_oscillating_signal_is_resolved_in_a_large_sample(dim, frequency):
    bandwidth = cross_validate(*waves(dim, 50_000, frequency), EPANECHNIKOV, 1)
    period = 2 * np.pi / frequency
    assert period / 30 < bandwidth[0] < period / 3


def test_the_bandwidth_follows_the_units_of_each_column():
    points, y = waves(2, 500, 2)
    units = np.array([1e-6, 3600.0])
    rescaled = cross_validate(points * units[:, None] + [[0], [1.7e9]], y, EPANECHNIKOV, 1)
    np.testing.assert_allclose(rescaled, units * cross_validate(points, y, EPANECHNIKOV, 1))


def test_a_subsample_gives_about_the_bandwidth_of_the_whole(monkeypatch):
    points, y = waves(3, 1600, 2)
    whole = cross_validate(points, y, EPANECHNIKOV, 0)
    monkeypatch.setattr(cross_validation, "LEAST_PAIRS", 10**6)
    part = cross_validate(points, y, EPANECHNIKOV, 0)
    assert not np.array_equal(part, whole)
    np.testing.assert_allclose(part, whole, rtol=0.25)


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
@pytest.mark.parametrize("degree", [0, 3])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([0, 1], [0, 1]),
        ([0] * 50 + [1] * 50, [0] * 50 + [1] * 50),
        ([0] * 99 + [1], [0, 1] * 50),
        (range(100), [0] * 50 + [1] * 50),
        (range(100), [0, 1] * 50),
        ([*range(99), 1e30], [0, 0, 1, 1] * 25),
    ],
    ids=["two rows", "pure ties", "one differs", "separated", "alternating", "outlier"],
)
def test_the_bandwidth_is_positive_and_finite_on_degenerate_data(x, y, degree, kernel):
    [bandwidth] = cross_validate(np.array([x], float), np.array(y, float), kernel, degree)
    assert 0 < bandwidth < np.inf
