"""Judging a study by nested validation, by site and by time, or a model on other patients.

``runs`` is the way in. ``nested``, ``by_site`` and ``by_time`` run the fits, ``study_findings`` and
``model_findings`` gather the figures and verdicts, and ``report`` lays them out. ``replay`` tests
the moving window on a past table.
"""
