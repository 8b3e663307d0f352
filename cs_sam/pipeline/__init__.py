"""Folders of images in, a dataset out."""

from woodencube.cs_sam.pipeline.batch import Status
from woodencube.cs_sam.pipeline.run import Labelled, label_images

__all__ = ["Labelled", "Status", "label_images"]
