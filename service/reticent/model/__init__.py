"""A trained model, and how it answers. Nothing here needs scikit-learn.

``trained.TrainedModel.predict`` is the one way to a prediction. A ``predictor`` (``blend`` or
``voting``) scores the patients, and ``decision.decide`` applies the rule's policy (``policies``),
the thresholds and the guards.
"""
