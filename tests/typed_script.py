"""A user's script, which `nox -s installed` gives to mypy. Each ignore marks an expected error."""

from typing import assert_type

import xarray as xr

import karmic_sim as km

study = km.Study(
    "typed",
    distributions=[km.Gaussian(), km.GaussianMargin()],
    estimators={"logit": km.GLM(), "smoother": km.NadarayaWatson()},
    threshold_rules=["bisection", 0.5],
    metrics=["f1"],
    n=[256, 512],
    seeds=3,
    claims=["plug_in_rate", km.RateClaim("l1", -0.5)],
)
assert_type(study.run(), xr.Dataset)
assert_type(km.Suite("all", [study]).run(workers=2), dict[str, xr.Dataset])

print(km.Stdy)  # type: ignore[attr-defined]
km.Study(
    "mistyped",
    distributions=[km.Gaussian()],
    estimators=[km.GLM()],
    metrics=["f1"],
    n=[256],
    seeds="3",  # type: ignore[arg-type]
)
