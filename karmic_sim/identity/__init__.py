"""When two declarations are the same."""
