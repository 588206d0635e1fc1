"""Reading FHIR's resources and data types."""
