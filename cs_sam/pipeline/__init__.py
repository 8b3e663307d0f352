"""Folders of images in, a dataset out."""
