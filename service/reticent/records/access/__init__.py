"""Who may see the records, and who has."""
