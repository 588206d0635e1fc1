"""From FHIR R4 resources to a prediction, and from that to a RiskAssessment. See docs/ehr.md."""
