"""A trained model, and how it answers. Nothing here needs scikit-learn.

``trained.TrainedModel.predict`` is the one way to a prediction. A ``predictor`` (``blend`` or
``ensemble``) scores the patients, and ``decision.decide`` applies the thresholds and the guards.
"""
