"""From a declaration to cells and jobs."""
