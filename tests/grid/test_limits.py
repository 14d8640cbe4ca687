"""Large studies: what is refused before it is expanded, and what is done only once."""

import itertools
import sys

import pytest
import xarray as xr

import karmic_sim as km
from karmic_sim.base import memory
from karmic_sim.distributions.integrals.population import Population


@pytest.mark.parametrize(
    "axes",
    [
        {"vary": {"dim": range(1, 10**15)}},
        {"vary": {"dim": itertools.count(1)}},
        {"n": range(10, 10**30)},
        {"n": range(10, 2000), "vary": {"dim": range(1, 2000)}},
    ],
)
def test_a_grid_that_is_too_large_is_refused_before_an_item_is_made(declare, axes):
    with pytest.raises(km.KarmicError, match="the grid is too large"):
        declare(estimators=km.by_n(lambda n: pytest.fail("an item was made")), **axes)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no ulimit")
def test_a_run_respects_ulimit(declare, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda kind: (10**8, -1))
    with pytest.raises(km.KarmicError, match=r"seeds need 0\.1 GB .* limited to 0\.1 GB"):
        declare(seeds=10**6).run()


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_the_cap_of_a_control_group_counts(membership, file, tmp_path, monkeypatch):
    for name, text in {"own": membership, "memory.max": "max", file: "200000000\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(memory, "_group_caps", memory._group_caps.__wrapped__)
    memory.require_memory(10**8, "it needs")
    with pytest.raises(km.KarmicError, match=r"limited to 0\.2 GB"):
        memory.require_memory(3 * 10**8, "it needs")


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_a_law_is_built_and_integrated_once(declare, monkeypatch):
    law = km.FormulaLaw("y ~ x1 + I(x2 / 7)", [1, 0.5], 2)
    monkeypatch.setattr("karmic_sim.distributions.integrals.population.REFERENCE_ROWS", 2**14)
    built = counted(monkeypatch, km.FormulaLaw, "with_parameters")
    integrated = counted(monkeypatch, Population, "bayes_rule")
    study = declare(distributions=law, vary={"x1": [0.1, 0.2]}, integration_points=256, seeds=1)
    study.run()
    study.replace(seeds=2, vary={"x1": [0.1, 0.2, 0.3]}).run()
    assert len(built) == len(integrated) == 3


def test_no_step_of_a_run_goes_through_all_the_variables_for_each(declare, monkeypatch):
    # To take one DataArray from a Dataset, xarray looks at all its variables.
    taken = counted(monkeypatch, xr.Dataset, "_construct_dataarray")

    def count(numbers):
        taken.clear()
        measures = {"m": lambda run: dict.fromkeys(range(numbers), 1.0)}
        results = declare(measures=measures, precision=0.5).run()
        assert f"m_{numbers - 1}" in results
        return len(taken)

    assert count(40) == count(2)
