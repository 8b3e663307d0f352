"""The camera model, against OpenCV's own projection."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from woodencube.capture.simulation import true_calibration
from woodencube.capture.simulation.optics import rays_of
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import View, pinhole, slopes_to_pixels
from woodencube.geometry.poses import Xyzabc

MATRIX = ((1500, 0, 790.2), (0, 1510, 611.7), (0, 0, 1))
DOWN = Xyzabc(X=0, Y=0, Z=500, A=0, B=0, C=180).pose


@pytest.mark.parametrize(
    "distortion", [(), (-0.2, 0.1, 0, 0), (-0.3, 0.12, 0.002, -0.001, 0.02), (0.3, -0.1, 0.001, 0, 0, 0.4, 0.02, 0)]
)
def test_projection_is_opencvs_plus_half_a_pixel_and_back_projection_undoes_it(distortion):
    rng, camera = np.random.default_rng(0), Intrinsics(width=1600, height=1200, matrix=MATRIX, distortion=distortion)
    for _ in range(10):
        pose = DOWN.copy()
        pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(rng.uniform(-1, 1, 3) * (0.4, 0.4, 3)).as_matrix()
        pose[:3, 3] += rng.uniform(-200, 200, 3)
        view, pixels = View(camera, pose), rng.uniform(0, 1, (5, 6, 2)) * (1600, 1200)
        points, inverse = view.back_project(pixels, 50), np.linalg.inv(pose)
        opencv, _ = cv2.projectPoints(
            points.reshape(-1, 3),
            cv2.Rodrigues(inverse[:3, :3])[0],
            inverse[:3, 3].copy(),
            np.array(MATRIX, float),
            np.array(distortion, float) if distortion else None,
        )
        assert points[..., 2] == pytest.approx(50)
        assert opencv.reshape(pixels.shape) + 0.5 == pytest.approx(pixels, abs=1e-5)
        assert view.project(points) == pytest.approx(pixels, abs=1e-5)


def test_an_ideal_camera_looks_through_the_middle_of_the_image():
    view = View(pinhole(200, 100, 250), DOWN)
    assert view.project(np.array([[0, 0, 0], [100, 20, 0]])).ravel() == pytest.approx([100, 50, 150, 40])


def test_what_lies_behind_the_camera_has_no_place():
    view = View(pinhole(200, 100, 250), DOWN)
    assert np.isnan(view.project(np.array([[5, 5, 600], [5, 5, 500]]))).all()
    assert np.isnan(view.back_project(np.array([30, 30]), 600)).all()
    assert view.project(np.empty((0, 3))).shape == (0, 2)
    assert view.back_project(np.empty((0, 2)), 0).shape == (0, 3)


@pytest.mark.parametrize("scale", [0.1, 0.37, 1])
def test_the_renderers_rays_pass_through_the_pixels_centres(scale):
    camera = true_calibration(scale).camera
    xs, ys = (np.linspace(0, size - 1, 61).astype(int) for size in (camera.width, camera.height))
    pixels = slopes_to_pixels(rays_of(camera).slopes[np.ix_(ys, xs)], camera)
    assert np.abs(pixels - 0.5 - np.stack(np.meshgrid(xs, ys), axis=-1)).max() < 0.002
