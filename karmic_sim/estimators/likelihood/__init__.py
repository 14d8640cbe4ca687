"""Maximum likelihood for a binary response: the solvers, and when there is no maximum."""
