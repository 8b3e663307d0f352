"""Measuring one part in its views, and fitting its outline and height."""
