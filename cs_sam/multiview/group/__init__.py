"""Giving parts their classes, from prompts and from their appearance."""
