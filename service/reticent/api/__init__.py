"""The FastAPI application, and nothing that could work without HTTP.

``app`` builds it and ``server`` runs it. ``routes`` hand each request to ``serving`` or ``ehr``,
``auth`` names the caller, and ``page`` holds the clinicians' page.
"""
