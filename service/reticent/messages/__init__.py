"""The words of every warning, by code, and of answers. Nothing here reads a model or a table.

``notice`` warns about a cohort or a model, ``validation`` about what its validation found, and
``answers`` about one patient. An error is worded where it is raised.
"""
