"""Rendered pictures of grooved wooden cubes on a wooden board, with their true labels."""

from woodencube.capture.simulation.samples import Sample, make_sample
from woodencube.capture.simulation.scene import KINDS, Scene, WoodenBlock, random_scene

__all__ = ["KINDS", "Sample", "Scene", "WoodenBlock", "make_sample", "random_scene"]
