"""What is recorded of a replication: built-in measures, users' own, and control variates."""
