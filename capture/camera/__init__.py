"""GenICam cameras, reached through Harvester or Aravis."""

from contextlib import AbstractContextManager

from woodencube.capture.camera.config import CameraConfig
from woodencube.capture.devices import Camera

__all__ = ["CameraConfig", "open_camera"]


def open_camera(config: CameraConfig) -> AbstractContextManager[Camera]:
    raise NotImplementedError
