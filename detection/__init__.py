"""Detectors: their parts, their training, and their use. Running an ONNX export does not import torch."""

from woodencube.detection.runtime.detections import Detections
from woodencube.detection.runtime.detector import Detector

__all__ = ["Detections", "Detector"]
