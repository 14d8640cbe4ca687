"""The design of the example in Pavlou's samplesizedev, which finds 701 rows."""

import karmic_sim as km

well_calibrated = km.Outcome("calibration_slope", within=(0.85, 1.15))

study = km.Study(
    "sample_size",
    title="How many rows calibrate a logistic model four times in five?",
    distributions=[km.FormulaLaw("y ~ .", features=10, auc=0.85, prevalence=0.2)],
    estimators=[km.GLM(engine="newton")],
    n=[100, 5000],
    seeds=20_000,
    solve=km.Solve(well_calibrated, 0.8, precision=0.03),
)
