"""What the figures support, in plain words."""
