"""The study: a cohort's outcome, its features, and the settings to train with.

``schema.Study`` has every key, with a module for each section. ``files`` reads one from TOML.
"""
