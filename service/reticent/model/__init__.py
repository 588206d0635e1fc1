"""Training, validating, saving and predicting with a model."""
