"""The grid, random streams, measures and one replication."""
