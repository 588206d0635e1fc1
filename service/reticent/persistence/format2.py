"""Format 2's reader. It is format 3 without a blend's indicators and withheld classes."""

from reticent.persistence.format3 import read_metadata, read_predictor

__all__ = ["read_metadata", "read_predictor"]
