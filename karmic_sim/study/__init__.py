"""A study: as it is declared, as it is planned, and its run."""
