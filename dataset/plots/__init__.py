"""Previews, sheets and charts."""
