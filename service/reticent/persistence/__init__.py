"""Saved models: immutable versions on disk, as JSON and plain arrays.

``storage`` saves and loads a version. ``formats`` writes the newest format and reads them all.
``document`` is the schema of the JSON, and each predictor's ``parts`` are the arrays.
"""
