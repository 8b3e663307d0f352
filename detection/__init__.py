"""Detectors: their parts, their training, and their use. Running an ONNX export does not import torch."""

from woodencube.detection.detections import Detections
from woodencube.detection.detector import Detector

__all__ = ["Detections", "Detector"]
