"""The detectors, one framework a file. ``catalogue`` makes them by name."""
