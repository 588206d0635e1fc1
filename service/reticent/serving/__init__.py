"""One worker's state and work, apart from HTTP.

``service`` turns a checked request (a ``job``) into recorded predictions. It draws on the model
``registry``, the micro-``batcher``, the ``audit_writer``, and a helper process for slow work.
"""
