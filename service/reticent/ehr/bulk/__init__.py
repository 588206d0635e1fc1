"""Working on every chart of a FHIR Bulk Data export."""
