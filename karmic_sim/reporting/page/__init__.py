"""The report as text: its contents, its page and its article."""
