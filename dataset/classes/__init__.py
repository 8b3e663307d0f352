"""Classes of parts: what their members share, and how parts are compared."""
