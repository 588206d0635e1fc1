"""Training the papers' rules, whose pairs each vote."""
