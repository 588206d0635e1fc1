"""Judging a study by nested validation, by site and by time, or a model on other patients.

``runs`` is the way in. ``designs`` run the fits, ``measures`` give figures and ``verdicts`` words.
``findings`` and ``study_findings`` gather those, and ``report`` lays them out. ``replay`` tests the
moving window on a past table.
"""
