"""Predicting for an uploaded table."""
