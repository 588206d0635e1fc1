"""The database itself: connections, tables and ids."""
