"""The two-step procedure: the split, the tuning, and the fitted classifier."""
