"""Images that show a place where a part could not be fitted. They wait for a person, and are never background."""

from collections.abc import Sequence

import numpy as np
import shapely

from woodencube.dataset.labels import Label
from woodencube.dataset.records import UnfittedPlace
from woodencube.dataset.scenes.solutions import SceneSolution
from woodencube.dataset.store import Dataset

UNFITTED_REASON = "a part may be missing: something here could not be fitted"


def mark_unfitted(dataset: Dataset, stem: str, places: Sequence[UnfittedPlace], projected: Sequence[Label]) -> None:
    """Store the places with an added image, whose scene gives it the labels ``projected``.

    A run adds no label to an image that a person has edited. There an earlier mark stays while its part's label lacks.
    """
    with dataset.lock:
        if not (record := dataset.record(stem)):
            return
        marks = list(places)
        if record.unfitted and dataset.edited(stem):
            held = dataset.labels(stem) or []
            marks += [
                old
                for old in record.unfitted
                if _labelled(old, projected) > _labelled(old, held) and not any(_near(old, new) for new in places)
            ]
        if marks != (record.unfitted or []):
            record.unfitted = marks or None
            record.save(dataset.record_path(stem))


def waiting_places(dataset: Dataset, stem: str) -> Sequence[UnfittedPlace]:
    """An image's marked places, unless a person has accepted the image."""
    path = dataset.record_path(stem)
    if not path.exists() or b'"unfitted"' not in path.read_bytes():  # few have any, and parsing all would be slow
        return ()
    review = dataset.review(stem)
    return () if review.reviewed else review.unfitted


def findings_of(solution: SceneSolution) -> list[str]:
    """The solver's findings, and one for each unfitted place."""
    findings = list(solution.findings)
    for each in solution.still_unfitted():
        x_mm, y_mm, _ = solution.to_base(np.array([each.x_mm, each.y_mm, each.z_mm]))
        findings.append(
            f"something at X {x_mm:z.0f}, Y {y_mm:z.0f} may be a part, but could not be fitted; {each.seen_in} shows it"
        )
    return findings


def _labelled(place: UnfittedPlace, labels: Sequence[Label]) -> int:
    """How many of the labels reach into the place."""
    centre = shapely.Point(place.x_px, place.y_px)
    return sum(shapely.Polygon(label.quad).distance(centre) <= place.radius_px for label in labels)


def _near(a: UnfittedPlace, b: UnfittedPlace) -> bool:
    return bool(np.hypot(a.x_px - b.x_px, a.y_px - b.y_px) <= max(a.radius_px, b.radius_px))
