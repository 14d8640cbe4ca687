"""Laws of (X, Y), and families of them."""
