"""The default predictor: calibrated classifiers weighted into one risk, given what is known.

``model.Blend`` scores rows from ``preprocessing``, which scales them, does the ``imputation`` and
adds the ``indicators``. ``next_tests`` asks which missing value would settle a case.
"""
