"""One replication: the draw, the fit, and the measures."""
