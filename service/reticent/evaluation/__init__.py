"""Judging a study by nested validation, or a saved model on another site's patients.

``nested`` runs the fits, ``findings`` gathers the figures and verdicts, and ``report`` lays them
out. ``replay`` tests the moving window on a past table.
"""
