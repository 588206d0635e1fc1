"""The study: a cohort's outcome, its features, and the settings to train with.

``keys`` has its keys in groups, which ``schema.Study`` joins. ``files`` reads one from TOML.
"""
