"""From a Dataset and its verdicts to figures, tables and HTML."""
