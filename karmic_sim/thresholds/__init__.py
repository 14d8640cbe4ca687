"""From scores and labels to a threshold; the two-step classifier."""
