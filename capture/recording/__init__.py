"""A recording: its views, the route between them, driving it and storing its frames."""
