"""REDCap's exports and its data dictionary."""
