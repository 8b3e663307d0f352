"""The review page: a local server, and the editor in ``static/`` that it serves."""
