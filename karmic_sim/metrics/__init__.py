"""Metrics of the confusion matrix, with exact gradients."""
