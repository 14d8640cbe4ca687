"""From charts to matplotlib figures, in the one style."""
