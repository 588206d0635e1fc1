"""CDS Hooks 2.0: a patient-view service for each mapped model. See docs/reference/fhir.md."""
