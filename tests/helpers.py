import sys
from pathlib import Path

from shapely import Polygon

from woodencube.cs_sam import Prompt
from woodencube.geometry.boxes import envelope


def command(name):
    return str(Path(sys.executable).with_name(name))


def iou(a, b):
    a, b = Polygon(a), Polygon(b)
    return a.intersection(b).area / a.union(b).area


def ious(labels, truth):
    return [iou(label.quad, true.quad) for label, true in zip(labels, truth, strict=True)]


def prompts_of(sample):
    return [Prompt(label.name, tuple(envelope(label.quad))) for label in sample.prompts]
