"""What users read, in one place for each sentence."""
