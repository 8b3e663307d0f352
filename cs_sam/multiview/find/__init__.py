"""Proposing the parts of a scene, and choosing among the proposals."""
