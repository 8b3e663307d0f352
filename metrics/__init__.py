"""Reserved for the scores."""
