"""What each built-in claim says, as a clause with no symbols, and what an error in one costs."""

MAIN_CLAIM = "two_step_rate"

GISTS = {
    "bayes_optimality": "no classifier beats the best threshold on the true probability",
    "bayes_threshold": "the best threshold solves a fixed-point equation",
    "margin": "each law has the margin exponent that it was built for",
    "estimation_rate": "the estimated probabilities converge at the estimator's rate",
    "pointwise_tail": "the estimate's error at a point has a Gaussian tail",
    "sup_norm_rate": "a smoother converges uniformly",
    "disagreement_rate": "the disagreement with the best classifier falls at the predicted rate",
    "excess_linearisation": "a classifier's shortfall is proportional to its disagreement with "
    "the best one",
    "plug_in_rate": "a classifier that is told the best threshold approaches the best possible "
    "one at the predicted rate",
    "curved_plug_in_rate": "a slower rate holds at the best threshold for any metric and margin",
    "plug_in_constant": "the rate at the best threshold has the predicted constant",
    "threshold_rate": "the cost of searching for the threshold falls at the predicted rate",
    "two_step_rate": "the two-step classifier approaches the best possible one at the predicted "
    "rate",
    "two_step_tail": "the two-step classifier keeps that rate in 95% of samples",
    "matched_mass": "equally likely upper sets have nearly equal integrals",
    "characteristic_bound": "characteristic functions bound the gap between two distributions",
    "ks_bound": "the error in the scores' distribution is at most a constant times their mean "
    "error",
    "ks_sqrt_bound": "the error in the scores' distribution is at most a constant times the "
    "square root of their mean error",
    "confusion_bound": "the error in the confusion matrix is at most a constant times the scores' "
    "mean error",
    "confusion_rate": "the confusion matrix converges at the estimator's rate",
    "logistic_posterior": "in the Gaussian model the true probability is logistic",
    "logistic_lipschitz": "the logistic model is Lipschitz, with the stated constant",
    "mle_normality": "the maximum-likelihood estimate is asymptotically normal",
}
GISTS_BY_SOURCE = {
    "Lemma A.1": "the utility's slope in the threshold has the stated formula",
    "Proposition 3.1": "the utility has a single peak in the threshold",
}

COSTS = {
    "a false rate": "the claimed rate is false",
    "not known": "the cost of the mistake is not known",
    "a gap in a proof": "the mistake leaves a gap in a proof, which can be closed",
    "a constant": "only a constant is wrong",
}
"""By consequence, the gravest first."""
