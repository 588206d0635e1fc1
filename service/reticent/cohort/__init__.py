"""From a user's files to numbers: the study, tables, features and their encoding."""
