"""One worker's state and work, apart from HTTP.

``service`` turns a checked request into recorded predictions, with the models of ``registry`` and
the steps in ``predict``. ``chores`` runs what is in ``background`` between requests.
"""
