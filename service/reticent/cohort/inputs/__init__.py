"""From what a caller sends to the row that a model sees."""
