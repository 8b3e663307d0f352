"""Rendered pictures of grooved wooden cubes and other parts on a table, with their true labels."""

from woodencube.capture.simulation.camera import SimulatedCamera, true_calibration
from woodencube.capture.simulation.catalogue import CATALOGUE, ROUND, mixed_scene
from woodencube.capture.simulation.parts import Finish, Marking, Prism, Table
from woodencube.capture.simulation.recordings import Recorded, write_recording
from woodencube.capture.simulation.samples import Sample, make_sample
from woodencube.capture.simulation.scene import KINDS, Scene, WoodenBlock, random_scene
from woodencube.capture.simulation.viewpoints import looking_at, orbit_poses, raster_poses

__all__ = [
    "CATALOGUE",
    "KINDS",
    "ROUND",
    "Finish",
    "Marking",
    "Prism",
    "Recorded",
    "Sample",
    "Scene",
    "SimulatedCamera",
    "Table",
    "WoodenBlock",
    "looking_at",
    "make_sample",
    "mixed_scene",
    "orbit_poses",
    "random_scene",
    "raster_poses",
    "true_calibration",
    "write_recording",
]
