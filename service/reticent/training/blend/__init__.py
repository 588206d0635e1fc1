"""Training a blend: its ``members``, ``indicators`` and ``summaries``, and the fits of them."""
