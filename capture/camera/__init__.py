"""GenICam cameras, reached through Harvester or Aravis."""

from collections.abc import Iterator
from contextlib import contextmanager

from woodencube.capture.camera.aravis import open_aravis
from woodencube.capture.camera.config import CameraConfig
from woodencube.capture.camera.triggered import TriggeredCamera
from woodencube.capture.devices import Camera, CameraError

__all__ = ["CameraConfig", "open_camera"]


@contextmanager
def open_camera(config: CameraConfig) -> Iterator[Camera]:
    """The camera, with its automatic modes off and its whole sensor in use. It is released on every exit."""
    if config.driver == "aravis":
        connection = open_aravis(config)
    else:
        try:
            from woodencube.capture.camera.harvester import open_harvester
        except ImportError as error:
            raise CameraError(
                f'Harvester cannot be loaded ({error}). Run "pip install harvesters", or set driver = "aravis".'
            ) from error
        connection = open_harvester(config)
    with connection as link, TriggeredCamera(link, config.pixel_format) as camera:
        yield camera
