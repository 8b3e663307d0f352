"""Scenes: their posed images, the solver's solutions, a person's edits, and the labels that follow from both."""
