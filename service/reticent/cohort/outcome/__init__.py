"""What happened to each patient: from a column of two classes, or from visits and a time window."""
