"""Training a blend: its ``members``, their ``weights``, and the fits that validate both."""
