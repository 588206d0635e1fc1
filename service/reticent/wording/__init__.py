"""The words of every warning, by code, and of answers. Nothing here reads a model or a table.

``reading`` is about a table, ``notice`` about a model, ``validation`` about what its validation
found, and ``answers`` about one patient. An error is worded where it is raised.
"""
