"""Training a blend: its ``members``, its ``indicators``, and the fits that validate both."""
