"""Saved models: immutable versions on disk, as JSON and plain arrays.

``storage`` saves and loads a version. ``formats`` reads every format that was ever written.
``document`` is the schema of the JSON, and each predictor's ``parts`` are the arrays.
``sealing`` hides the digests of its patients with one of the ``site_secrets``.
"""
