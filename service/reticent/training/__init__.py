"""From a cohort and a study to a validated model.

Start at ``train.train_model``. It calls ``fit.fit_model``, which cross-fits the rule's classifiers
(``crossfit``, or ``blend``), and then chooses ``cutoffs`` or runs ``certification`` if asked.
"""
