"""The papers' predictor: each pair of a classifier and a method votes.

``model.Ensemble`` scores with its classifiers, and votes through their calibration or through
transductive ``refits``.
"""
