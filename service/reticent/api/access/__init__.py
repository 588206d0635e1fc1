"""Who may call the service, and how often. See docs/access.md."""
