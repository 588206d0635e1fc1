"""From a table to patients as numbers.

``reading`` gives a ``cohort`` of past patients with their ``outcome``, and ``patients`` reads new
ones against a model's features. ``encoding`` turns either into the rows that classifiers see.
"""
