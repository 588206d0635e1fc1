"""The types that cross the wire or the public Python interface. They import nothing heavy."""
