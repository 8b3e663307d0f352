"""KUKA's two protocols, and the files for its controller."""
