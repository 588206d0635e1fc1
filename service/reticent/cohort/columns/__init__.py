"""From a table's cells to typed columns."""
