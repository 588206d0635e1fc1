"""What would make a model wrong, though the table can be read. ``screening`` runs every check.

Where the right reading is clear, a check corrects the features. Otherwise it raises a *doubt*: a
notice of severity ``error``, which stops training until the study settles it.
"""
