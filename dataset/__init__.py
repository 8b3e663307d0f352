"""The dataset folder, and the images and labels in it."""

from woodencube.dataset.images import read_image
from woodencube.dataset.labels import DOUBTED, Label
from woodencube.dataset.store import Dataset

__all__ = ["DOUBTED", "Dataset", "Label", "read_image"]
