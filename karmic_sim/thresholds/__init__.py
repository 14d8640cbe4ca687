"""From scores and labels to a threshold."""
