"""What each figure shows, as numbers. Nothing here draws."""
