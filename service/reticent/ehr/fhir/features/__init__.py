"""What a chart says of each feature, and of who is eligible."""
