"""From a Dataset to verdicts."""
