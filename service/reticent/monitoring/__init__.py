"""How a model is doing in service, and keeping it up to date.

``report`` gives accuracy and the ``alarms`` from the records. ``refresh`` refits on the moving
``window``, and publishes the new version if it passes a check.
"""
