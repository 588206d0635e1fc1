"""Ways to test a model on patients whom it never saw."""
