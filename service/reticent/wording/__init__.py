"""What a reader is told. Nothing here reads a model or a table: each is given plain facts.

``answers`` words a prediction once, as parts that the page, the card, the RiskAssessment and the
note lay out. ``differential`` words what several classes add, ``listings`` the tables behind an
answer, and ``trends`` a patient's earlier visits. ``names`` and ``numbers`` say how everything is
called and rounded. ``notices`` has the warnings. An error is worded where it is raised.
"""
