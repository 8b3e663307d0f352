"""Boxes, overlaps, edges and cameras, on plain arrays."""
