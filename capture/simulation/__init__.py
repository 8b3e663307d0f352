"""Rendered pictures of grooved wooden cubes on a wooden board, with their true labels."""

from woodencube.capture.simulation.camera import SimulatedCamera, true_calibration
from woodencube.capture.simulation.samples import Sample, make_sample
from woodencube.capture.simulation.scene import KINDS, Scene, WoodenBlock, random_scene

__all__ = [
    "KINDS",
    "Sample",
    "Scene",
    "SimulatedCamera",
    "WoodenBlock",
    "make_sample",
    "random_scene",
    "true_calibration",
]
