"""The study: a cohort's outcome, its features, and the settings to train with."""
