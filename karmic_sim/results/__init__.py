"""The results Dataset: its variables, its statuses, and means with their errors."""
