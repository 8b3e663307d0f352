"""Reserved for the detectors."""
