"""SAM: its weights, its runtimes, the windows that it is shown and its masks."""
