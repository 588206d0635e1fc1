"""The papers' predictor: each pair of a classifier and a method votes.

``model.Ensemble`` scores with the ``classifiers`` and votes through the ``calibration``, or through
transductive ``refits``.
"""
