"""From FHIR R4 resources to a prediction and a RiskAssessment. See docs/reference/fhir.md."""
