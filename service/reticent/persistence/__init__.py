"""Saved models: immutable versions on disk, as JSON and plain arrays.

``storage`` saves and loads a version. ``format3`` is the one writer, with its schema in
``document`` and ``layouts``. Each format number has a reader, listed in ``storage``.
"""
