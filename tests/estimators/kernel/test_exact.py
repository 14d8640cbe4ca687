import itertools
import tracemalloc

import numpy as np
import pytest
from statsmodels.nonparametric.kernel_regression import KernelReg

from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.weights import KERNELS

DEFINITIONS = {
    "epanechnikov": lambda u: 0.75 * (1 - u**2) * (abs(u) < 1),
    "tricube": lambda u: 70 / 81 * (1 - abs(u) ** 3) ** 3 * (abs(u) < 1),
    "gaussian": lambda u: np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi),
}


def smoother(points, y, bandwidth, kernel="epanechnikov", degree=1):
    points = np.atleast_2d(np.asarray(points, dtype=float))
    widths = np.full(len(points), bandwidth, dtype=float)
    return ExactSmoother(points, np.asarray(y, dtype=float), widths, KERNELS[kernel], degree)


def monomials(points, degree):
    powers = itertools.product(range(degree + 1), repeat=len(points))
    return np.array([np.prod(points.T**p, axis=1) for p in powers if sum(p) <= degree]).T


def weighted_least_squares(points, y, query, bandwidth, kernel, degree):
    offsets = ((points.T - query) / bandwidth).T
    root = np.sqrt(DEFINITIONS[kernel](offsets).prod(axis=0))
    if not root.any():
        return y.mean()
    for lower in range(degree, -1, -1):
        design = monomials(offsets, lower) * root[:, None]
        solution, _, rank, _ = np.linalg.lstsq(design, y * root)
        if rank == design.shape[1]:
            return solution[0]


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_has_its_stated_variance(name):
    kernel = KERNELS[name]
    u = np.linspace(-kernel.reach, kernel.reach, 200_001)
    assert np.average(u**2, weights=kernel.weight(u)) == pytest.approx(kernel.variance, rel=1e-8)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize(("degree", "reg_type"), [(0, "lc"), (1, "ll")])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_gaussian_kernel_equals_statsmodels(dim, degree, reg_type):
    rng = np.random.default_rng(dim)
    points, queries = rng.random((dim, 600)), rng.uniform(-0.05, 1.05, (dim, 60))
    y = (rng.random(600) < points[0]).astype(float)
    bandwidth = np.array([0.04, 0.1, 0.2])[:dim]
    theirs = KernelReg(y, points.T, "c" * dim, reg_type=reg_type, bw=bandwidth).fit(queries.T)[0]
    ours = smoother(points, y, bandwidth, "gaussian", degree).predict(queries)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_degree_reproduces_its_polynomials_up_to_the_corners(dim, degree, kernel):
    rng = np.random.default_rng(degree)
    points = rng.random((dim, 3000))
    corners = np.array(list(itertools.product([0.0, 1.0], repeat=dim))).T
    queries = np.hstack([corners, rng.random((dim, 10))])
    coefficients = rng.normal(size=monomials(points, degree).shape[1])
    fit = smoother(points, monomials(points, degree) @ coefficients, 0.35, kernel, degree)
    expected = monomials(queries, degree) @ coefficients
    np.testing.assert_allclose(fit.predict(queries), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kernel", ["epanechnikov", "tricube"])
@pytest.mark.parametrize(
    ("dim", "degree", "bandwidth"),
    [(1, 3, 0.3), (2, 0, 0.05), (2, 1, 0.15), (2, 2, 1.0), (5, 1, 0.7), (8, 0, 1.0)],
)
def test_fits_equal_weighted_least_squares_in_dense_and_sparse_places(
    dim, degree, bandwidth, kernel
):
    rng = np.random.default_rng(dim)
    points, queries = rng.normal(size=(dim, 2000)), rng.normal(size=(dim, 80))
    y = rng.random(2000)
    expected = [weighted_least_squares(points, y, q, bandwidth, kernel, degree) for q in queries.T]
    ours = smoother(points, y, bandwidth, kernel, degree).predict(queries)
    np.testing.assert_allclose(ours, expected, rtol=1e-6, atol=1e-8)


def test_the_degree_drops_to_what_tied_data_support():
    fit = smoother([0, 0, 0, 1, 1, 5], [0, 0, 1, 1, 1, 0], 2.0, degree=3)
    line_through_means, one_level = 1 / 3 + 0.25 * 2 / 3, 1 / 3
    assert fit.predict(np.array([[0.25, -1.5]])) == pytest.approx([line_through_means, one_level])


def test_collinear_columns_give_the_local_mean():
    rng = np.random.default_rng(0)
    x, y, queries = rng.random(300), rng.random(300), rng.random((1, 20)) * [[1], [3]]
    linear, constant = (smoother([x, 3 * x], y, 0.3, degree=p).predict(queries) for p in (1, 0))
    np.testing.assert_array_equal(linear, constant)


@pytest.mark.parametrize("kernel", KERNELS)
def test_an_empty_window_gives_the_sample_mean(kernel):
    fit = smoother([0, 0.01, 10, 10.01], [1, 1, 1, 0], 0.1, kernel)
    assert fit.predict(np.array([[5, -1e308, 1e308]])).tolist() == [0.75] * 3


def test_a_datum_exactly_one_bandwidth_away_has_no_weight():
    assert smoother([3, 10], [1, 0], 3.0).predict(np.array([[6.0]])) == 0.5


@pytest.mark.parametrize("dim", [1, 3])
def test_leaving_one_out_equals_fitting_without_it(dim):
    rng = np.random.default_rng(1)
    points, y = rng.normal(size=(dim, 60)), rng.random(60)
    refitted = [
        smoother(np.delete(points, i, 1), np.delete(y, i), 0.8).predict(points[:, [i]])[0]
        for i in range(60)
    ]
    np.testing.assert_allclose(smoother(points, y, 0.8).leave_one_out(np.arange(60)), refitted)


@pytest.mark.parametrize(("size", "bandwidth"), [(4000, 5.0), (30_000, 0.04)])
def test_memory_stays_far_below_that_of_all_pairs(size, bandwidth):
    rng = np.random.default_rng(0)
    points = rng.random((2, size))
    fit = smoother(points, rng.random(size), bandwidth, degree=0)
    fit.predict(points[:, :1])
    tracemalloc.start()
    fit.predict(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * size**2 / 50
