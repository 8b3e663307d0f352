"""Top faces in one tilted image, with real SAM weights and no pose."""

import math
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import iou
from PIL import Image
from PIL.ExifTags import IFD, Base

from woodencube.capture.simulation import write_recording
from woodencube.capture.simulation.catalogue import mixed_scene
from woodencube.capture.simulation.viewpoints import looking_at
from woodencube.cs_sam import Prompt
from woodencube.cs_sam.fit import stages
from woodencube.cs_sam.fit.perspective import Perspective
from woodencube.cs_sam.fit.vanishing import Outlines
from woodencube.dataset import DOUBTED, read_image
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.images import focal_length_px
from woodencube.geometry.boxes import envelope


@pytest.fixture
def labelled(tmp_path, annotator):
    def labelled(seed, count, kinds, tilt_deg, turns=0):
        """Each whole part's IoU and label. The image is given ``turns`` quarter turns."""
        scene = mixed_scene(seed, count, kinds, half_extent_mm=(130, 110), touching=0, table_colour=(215, 215, 210))
        (truth,) = write_recording(tmp_path, scene, [looking_at((0, 0), 650, tilt_deg)], scale=0.35).truth.values()
        image = read_image(tmp_path / "images/scene_00.jpg")
        boxes = [each.quad for each in dota.read_labels(tmp_path / "prompts/scene_00.txt")]
        quads = np.array([[each.quad for each in truth if not each.difficulty], boxes])
        for _ in range(turns):
            quads, image = quads[..., ::-1] * (1, -1) + (0, image.shape[1]), np.rot90(image)
        labels = annotator.label(image, [Prompt("part", envelope(each).tolist()) for each in quads[1]])
        return np.array([iou(label.quad, true) for label, true in zip(labels, quads[0], strict=True)]), labels

    return labelled


@pytest.mark.parametrize(("tilt_deg", "turns"), [(0, 0), (25, 1), (45, 2), (55, 0)])
def test_cubes_get_their_top_faces_at_any_tilt_and_roll(labelled, tilt_deg, turns):
    ious, labels = labelled(tilt_deg, 4, ["plain", "hole"], tilt_deg, turns)
    assert len(ious) > 2
    assert ious.min() > 0.93
    assert max(label.doubt for label in labels) < DOUBTED


def test_parts_of_other_outlines_and_heights_get_theirs_beside_blocks(labelled):
    ious, labels = labelled(7, 6, ["brick", "post", "red-tile", "ell", "trapezoid", "tee"], 35)
    assert len(ious) == 6
    assert ious.min() > 0.88
    assert {label.shape for label in labels} == {"cube", "any"}


def test_a_tilt_that_fits_flat_parts_amply_does_not_hide_the_view_from_straight_above(labelled, monkeypatch):
    def likely(outlines):
        return [(0, replace(outlines.usual, tilt_rad=tilt_rad)) for tilt_rad in ((0, 0.6), (0, 0.05))]

    monkeypatch.setattr(Outlines, "likely", likely)
    monkeypatch.setattr(stages, "_AMPLE_SUPPORT", 0)
    monkeypatch.setattr(stages, "_first_guesses", guesses := Mock(wraps=stages._first_guesses))
    ious, _ = labelled(3, 5, ["red-tile", "plank", "slab"], 0)
    assert (0, 0.05) in [call.args[2].tilt_rad for call in guesses.call_args_list]
    assert ious.min() > 0.93


@pytest.mark.parametrize("seed", range(10))
def test_a_perspective_projects_as_a_camera_does(seed):
    rng = np.random.default_rng(seed)
    pose, focal_px = looking_at((0, 0), 500, rng.uniform(1, 70), rng.uniform(0, 360)), rng.uniform(500, 3000)
    down = -pose[2, :3]
    perspective = Perspective((320, 240), focal_px, tuple(down[:2] / np.hypot(*down[:2]) * np.arccos(down[2])))
    square_mm = np.array([[0, 0], [50, 0], [50, 50], [0, 50]]) + rng.uniform(-60, 60, 2)
    seen = [(np.insert(square_mm, 2, z_mm, axis=1) - pose[:3, 3]) @ pose[:3, :3] for z_mm in (30, 0)]
    top_px, base_px = (each[:, :2] / each[:, 2:] * focal_px + (320, 240) for each in seen)

    top, below_mm = perspective.to_plane(top_px), pose[2, 3] - 30
    assert np.linalg.norm(top - np.roll(top, 1, axis=0), axis=1) == pytest.approx([50 * focal_px / below_mm] * 4)
    assert perspective.to_image(top) == pytest.approx(top_px)
    assert perspective.to_image(top, 30 / below_mm) == pytest.approx(base_px)


@pytest.mark.parametrize(
    ("tags", "expected_px"),
    [
        ({Base.FocalLengthIn35mmFilm: 26}, 26 / 43.27 * 500),
        ({Base.FocalLengthIn35mmFilm: 26, Base.ExifImageWidth: 3000, Base.ExifImageHeight: 4000}, 26 / 43.27 * 500),
        ({Base.FocalLengthIn35mmFilm: 26, Base.ExifImageWidth: 1920, Base.ExifImageHeight: 1080}, None),
        ({Base.FocalLengthIn35mmFilm: 0}, None),
        ({}, None),
    ],
)
def test_the_focal_length_is_read_from_exif_unless_it_is_unknown_or_the_image_was_cropped(tmp_path, tags, expected_px):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update(tags)
    Image.new("RGB", (400, 300)).save(tmp_path / "a.jpg", exif=exif)
    found_px = focal_length_px(tmp_path / "a.jpg")
    assert found_px is None if expected_px is None else math.isclose(found_px, expected_px)
