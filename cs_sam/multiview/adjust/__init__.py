"""Placing the views and the table, and adjusting them together with the parts."""
