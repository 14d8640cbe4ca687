"""Small pieces that every part uses."""
