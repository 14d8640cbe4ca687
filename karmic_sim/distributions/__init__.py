"""Laws of (X, Y), margin families and population integrals."""
