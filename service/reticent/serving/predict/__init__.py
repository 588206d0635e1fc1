"""From an accepted request to its recorded answer."""
