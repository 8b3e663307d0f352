"""Images in which a detector or the examples may have missed an object. Both have stand-ins, and so has SAM."""

from pathlib import Path

import numpy as np
import pytest
from helpers import cube
from scene_helpers import accept

from woodencube.cs_sam import Annotator
from woodencube.cs_sam.alike.finder import Found, place_round
from woodencube.cs_sam.pipeline import Status, batch, examples, label_images
from woodencube.dataset import Dataset, Label
from woodencube.dataset.images import write_image
from woodencube.dataset.records import UnfittedPlace
from woodencube.dataset.scenes.unfitted import waiting_places
from woodencube.detection import Detector, runs
from woodencube.detection.runtime.detections import Detections
from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.errors import WoodenCubeError
from woodencube.metrics import read_truth
from woodencube.review.catalogue import Catalogue

STEMS = ("sure", "partly", "faint", "bare")
OBJECT, FAINT = "10 10 30 10 30 30 10 30 part 0\n", np.array([50.0, 20, 56, 28])
AT_FAINT, WHOLE = UnfittedPlace(x_px=53, y_px=24, radius_px=5), UnfittedPlace(x_px=40, y_px=30, radius_px=40)


def as_prompted(self, image, prompts, focal_px=None):
    return [Label(xyxy_to_quad(np.array(each.box)), each.name) for each in prompts]


class StandInFinder:
    """An image's grey level is its place in ``STEMS``."""

    def __init__(self, examples, annotator):
        pass

    def search(self, image, prompts):
        return []

    def learn(self, proposals):
        pass

    def label(self, image, prompts, proposals, focal_px):
        stem, label = STEMS[image[0, 0, 0]], Label(xyxy_to_quad(np.array([10, 10, 30, 30])), "part")
        return Found([label] * (stem in ("sure", "partly")), [place_round(FAINT)] * (stem in ("partly", "faint")))


class StandInDetector:
    """Each object comes under both classes. Every image has a speck, whose score is too low to count."""

    def detect(self, image):
        stem = STEMS[image[0, 0, 0]]
        objects = [([10, 10, 30, 30], 0.65)] * (stem in ("sure", "partly"))
        objects += [(FAINT, 0.45)] * (stem in ("partly", "faint")) + [([60, 40, 70, 50], 0.1)]
        quads = np.repeat([xyxy_to_quad(np.array(box, float)) for box, _ in objects], 2, axis=0)
        scores = np.outer([score for _, score in objects], [1, 0.5]).ravel()
        return Detections(quads, np.tile([0, 1], len(objects)), scores, ["part", "other"], threshold=0.6)


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Annotator, "label", as_prompted)
    monkeypatch.setattr(Annotator, "weights", Path("sam"))
    monkeypatch.setattr(batch, "fingerprint", str)
    monkeypatch.setattr(examples, "AlikeFinder", StandInFinder)
    for level, stem in enumerate(STEMS):
        write_image(Path(f"images/{stem}.png"), np.full((60, 80, 3), level, np.uint8))
    Path("prompts").mkdir()
    Path("prompts/sure.txt").write_text(OBJECT)
    return Dataset("out")


def statuses(**options):
    return {each.image.stem: each.status for each in label_images("images", "out", prompts="prompts", **options).images}


def by_detector(unsure_in=("partly", "faint")):
    Path("prompts/partly.txt").write_text(OBJECT)
    return statuses(unsure={Path(f"images/{stem}.png"): [FAINT] for stem in unsure_in})


def by_examples():
    return statuses(find_alike=True)


@pytest.mark.parametrize("label", [by_detector, by_examples])
def test_what_may_be_missed_is_marked_until_a_person_accepts_the_image(out, label):
    for labelled in (Status.LABELLED, Status.UNCHANGED):
        assert label() == dict(zip(STEMS, [labelled] * 2 + [Status.NOTHING_FOUND] * 2, strict=True))
        assert [out.record(stem).unfitted for stem in STEMS] == [[], [AT_FAINT], [AT_FAINT], [WHOLE]]
        assert sorted(path.stem for path in out.labels_dir.iterdir()) == ["partly", "sure"]
    assert not waiting_places(out, "sure")

    out.label_path("bare").write_text(OBJECT)
    for stem, place in (("partly", AT_FAINT), ("bare", WHOLE)):
        assert waiting_places(out, stem) == [place]
        accept(out, stem)
        assert label()[stem] is Status.KEPT
        assert not waiting_places(out, stem)


def test_an_image_in_which_a_part_may_be_missing_is_scored_only_once_it_is_accepted(out):
    by_detector()
    notes = []
    assert read_truth(out.root, report=notes.append).stems == ["sure"]
    assert [note.rpartition(": ")[2] for note in notes] == ["1"]
    out.label_path("sure").unlink()
    with pytest.raises(WoodenCubeError, match="may be missing in every image"):
        read_truth(out.labels_dir)
    accept(out, "partly")
    assert read_truth(out.root).stems == ["partly"]


def test_the_command_marks_what_a_run_saw_under_its_threshold(out, monkeypatch):
    monkeypatch.setattr(runs, "is_detector", lambda path: True)
    monkeypatch.setattr(Detector, "load", lambda path, device: StandInDetector())
    Path("run").mkdir()
    output = cube("cube-annotate run images --prompts run --out out").output
    assert "3 images marked for review, since a part may be missing: bare.png, faint.png, partly.png" in output
    assert [[label.name for label in out.labels(stem)] for stem in STEMS[:2]] == [["part"], ["part"]]
    places = [[(place.x_px, place.y_px) for place in waiting_places(out, stem)] for stem in STEMS]
    assert places == [[], [(53, 24)], [(53, 24)], [(40, 30)]]
    catalogue = Catalogue(out)
    for stem in STEMS:
        catalogue.note(stem)
    assert catalogue.queue("doubted") == ["bare", "faint", "partly"]
    assert catalogue.queue("unlabelled") == ["bare", "faint"]


def test_the_marks_follow_another_detector_that_gives_the_same_prompts(out):
    by_detector()
    by_detector(unsure_in=["sure"])
    assert [out.record(stem).unfitted for stem in STEMS] == [[AT_FAINT], [], [WHOLE], [WHOLE]]


@pytest.mark.parametrize("label", [by_detector, by_examples, statuses])
def test_an_image_keeps_the_labels_of_its_own_earlier_prompts(out, label):
    Path("prompts/faint.txt").write_text(OBJECT)
    Path("prompts/bare.txt").write_text("")
    statuses()
    for stem in ("faint", "bare"):
        Path(f"prompts/{stem}.txt").unlink()
    done = label()
    for stem, count in (("faint", 1), ("bare", 0)):
        assert (done[stem], len(out.labels(stem)), out.record(stem).unfitted) == (Status.UNCHANGED, count, [])


def test_a_persons_prompts_mark_nothing(out):
    assert statuses() == dict(zip(STEMS, [Status.LABELLED] + [Status.NO_PROMPTS] * 3, strict=True))
    assert not any(out.record(stem).unfitted for stem in STEMS)
