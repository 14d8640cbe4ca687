import numpy as np
import pytest

from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.grid import Grid, quickest
from karmic_sim.estimators.kernel.spacing import lay_out
from karmic_sim.estimators.kernel.weights import KERNELS

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = {
    "uniform": lambda rng, size: 4 * rng.random(size),
    "gaussian": lambda rng, size: rng.normal(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(1.5, size),
    "integers": lambda rng, size: rng.integers(0, 8, size) / 2,
    "half zeros": lambda rng, size: rng.exponential(size=size) * rng.integers(0, 2, size),
    "clusters": lambda rng, size: 0.7 * rng.integers(0, 5, size) + 1e-3 * rng.random(size),
    "far from 0": lambda rng, size: 1.7e9 + rng.normal(size=size),
}


def arguments(points, rng, deviation, kernel="epanechnikov", degree=1):
    y = (rng.random(points.shape[1]) < 0.5 + 0.3 * np.sin(points[0])).astype(float)
    kernel = KERNELS[kernel]
    return points, y, np.full(len(points), deviation / np.sqrt(kernel.variance)), kernel, degree


def smoother(*given, exact=False):
    return ExactSmoother(*given) if exact else quickest(ExactSmoother(*given))


def share_on_grid(exact, queries):
    return np.isfinite(Grid(exact, lay_out(exact)).interpolate(queries)).mean()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("dim", [1, 2])
def test_the_grid_errs_far_less_than_the_estimate_does(dim, degree, kernel):
    rng = np.random.default_rng(degree)
    given = arguments(4 * rng.random((dim, 4000)), rng, 0.25, kernel, degree)
    queries, exact = 4 * rng.random((dim, 300)), ExactSmoother(*given)
    reference = exact.predict(queries)
    statistical_error = np.std(reference - 0.5 - 0.3 * np.sin(queries[0]))
    error = np.sqrt(np.mean((smoother(*given).predict(queries) - reference) ** 2))
    assert 0 < error < 0.02 * statistical_error
    assert share_on_grid(exact, queries) > 0.9


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("degree", range(3))
@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("size", [100, 3000])
def test_the_grid_never_goes_wild(size, dim, degree, shape):
    rng = np.random.default_rng(size)
    points = np.array([SHAPES[name](rng, size) for name in (shape, "gaussian")[:dim]])
    given = arguments(points, rng, 0.2, degree=degree)
    queries = np.hstack([points[:, :200], points[:, :200] + rng.normal(0, 0.4, (dim, 1))])
    queries = np.hstack([queries, queries + rng.normal(0, 0.5, queries.shape)])
    fast, exact = (smoother(*given, exact=exact).predict(queries) for exact in (False, True))
    np.testing.assert_allclose(fast.clip(0, 1), exact.clip(0, 1), rtol=0, atol=0.05)


@pytest.mark.parametrize("dim", [1, 2])
def test_the_coarsest_grid_keeps_the_variance_of_the_estimate(dim):
    rng = np.random.default_rng(0)
    points, queries = rng.random((dim, 30_000)), rng.random((dim, 10_000))
    given = points, rng.normal(size=30_000), np.full(dim, [1e-3, 0.025][dim - 1])
    given = *given, KERNELS["epanechnikov"], 0
    assert lay_out(ExactSmoother(*given))[0].resolution == 8
    assert share_on_grid(ExactSmoother(*given), queries) > 0.99
    fast, exact = (smoother(*given, exact=exact).predict(queries) for exact in (False, True))
    assert fast.var() == pytest.approx(exact.var(), rel=0.004)


def test_columns_with_few_levels_are_not_binned():
    rng = np.random.default_rng(0)
    points = rng.integers(0, [[2], [40]], (2, 2000)).astype(float)
    exact = ExactSmoother(*arguments(points, rng, 1.0, degree=2))
    on_grid = Grid(exact, lay_out(exact)).interpolate(points)
    np.testing.assert_allclose(on_grid, exact.predict(points), rtol=0, atol=1e-10)


def test_an_outlier_leaves_the_others_on_the_grid():
    rng = np.random.default_rng(0)
    points = rng.random((2, 5000))
    points[:, 0] = 1e9, -1e9
    given = arguments(points, rng, 0.05)
    assert share_on_grid(ExactSmoother(*given), points) > 0.98
    assert smoother(*given).predict(points[:, :1]) == given[1][0]


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("dim", [1, 2, 4])
def test_a_prediction_is_the_same_to_the_bit_in_any_company(dim, exact, kernel):
    rng = np.random.default_rng(dim)
    given = arguments(rng.normal(size=(dim, 1500)), rng, 0.1 * dim, kernel)
    queries = rng.normal(0, 1.5, (dim, 600))
    together = smoother(*given, exact=exact).predict(queries)
    other = smoother(*given, exact=exact)
    alone = [other.predict(queries[:, [i]])[0] for i in range(50)]
    np.testing.assert_array_equal(alone, together[:50])
    np.testing.assert_array_equal(other.predict(queries[:, ::-3]), together[::-3])
