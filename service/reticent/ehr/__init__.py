"""Answering an electronic health record. Nothing here imports FastAPI.

``fhir`` reads a chart into a model's features and writes a RiskAssessment. ``hooks`` wraps that in
CDS Hooks: discovery, prefetch and cards.
"""
