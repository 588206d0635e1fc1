"""The ``blend`` rule: calibrated classifiers weighted into one risk, given what is known.

``training`` learns a ``model.Blend`` from ``members``, their ``weights``, and the ``scaling`` and
``imputation`` of the features. ``next_tests`` asks which missing value would settle a case.
docs/methods.md has the statistics.
"""
