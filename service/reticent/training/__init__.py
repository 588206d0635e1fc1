"""From a cohort and a study to a validated model.

Start at ``train.train_model``. It calls ``fit.fit_horizons``, which cross-fits the rule's
classifiers in ``blend`` or ``voting``, and then chooses or proves ``thresholds`` if asked.
"""
