"""The ways in which ``cube-annotate run`` gets poses for images that have no scene files."""

from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import click

from woodencube.cli.console import warn, with_progress
from woodencube.cli.options import FILE, Positive, together

if TYPE_CHECKING:
    from woodencube.capture.handheld.scenes import Prepared

_MOST_FRAMES = 2000
pose_options = together(
    click.option(
        "--markers",
        metavar="DICTIONARY",
        help="Solve the poses from ArUco markers that lie on the table, such as the DICT_4X4_50 of cube-capture sheet.",
    ),
    click.option("--marker-mm", type=Positive(), help="The side of a marker's black square, as measured on the print."),
    click.option(
        "--one-scene",
        is_flag=True,
        help="The images show one arrangement. Solve the poses from the table's texture; the scale stays unknown.",
    ),
    click.option(
        "--frames",
        type=click.IntRange(3, _MOST_FRAMES),
        help="How many frames to take of each video.  [default: 200, or every other one of a short video]",
    ),
    click.option("--poses", type=FILE, help="The arm's pose for each image, as its maker's software writes them."),
    click.option("--calibration", type=FILE, help="The camera's calibration, for --poses."),
)


@dataclass(frozen=True)
class PoseOptions:
    markers: str | None
    marker_mm: float | None
    one_scene: bool
    frames: int | None
    poses: Path | None
    calibration: Path | None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        return cls(**{each.name: options.pop(each.name) for each in fields(cls)})

    def apply(self, images: Path, scenes: Path | None, out: Path | None) -> tuple[Path, Path | None, "Prepared | None"]:
        """The images and the scene files to label, and what came of hand-held takes.

        What is made here lasts as long as the command.
        """
        from woodencube.capture.handheld.takes import is_filmed, takes_in

        given = click.get_current_context().params
        by_hand = bool(self.markers or self.one_scene or is_filmed(images))
        if bool(self.markers) != bool(self.marker_mm):
            raise click.UsageError("--markers and --marker-mm go together. Measure a marker's black square.")
        if bool(self.poses) != bool(self.calibration):
            raise click.UsageError("--poses and --calibration go together.")
        if by_hand + bool(self.poses) + bool(scenes) > 1:
            raise click.UsageError(
                "Give the poses in one way: --scenes, --poses, or else --markers, --one-scene or a video."
            )
        if self.frames and not (by_hand and any(take.video for take in takes_in(images, out or images))):
            raise click.UsageError("--frames is for videos, and none is to be labelled here.")
        if not (by_hand or self.poses):
            return images, scenes, None
        if not out:
            raise click.UsageError("Give --out, the dataset to write.")
        if given["method"] == "paper" or given["shape"] == "any":
            raise click.UsageError(
                "--method paper and --shape any use no poses. Leave them out, whatever the parts' shape."
            )

        folder = Path(click.get_current_context().with_resource(TemporaryDirectory(prefix="woodencube-")))
        if self.poses and self.calibration:
            from woodencube.capture.handheld.takes import folder_name
            from woodencube.capture.recording.imported import scene_from_poses

            scene_from_poses(images, self.poses, self.calibration, warn).save(folder / f"{folder_name(images)}.json")
            return images, folder, None
        if given["placed"] or given["replace"]:
            raise click.UsageError("--placed and --replace are for an arm's recordings, and not for hand-held ones.")
        return folder / "images", folder / "scenes", self._prepare(images, folder, out)

    def _prepare(self, source: Path, folder: Path, out: Path) -> "Prepared":
        from woodencube.capture.handheld.markers import Markers
        from woodencube.capture.handheld.scenes import prepare_scenes
        from woodencube.cs_sam.pipeline.workers import Team

        if Team.from_environment().size > 1:
            raise click.UsageError("Hand-held scenes are solved by one process, so run this without torchrun.")
        prepared = prepare_scenes(
            source,
            folder,
            out,
            markers=Markers.named(self.markers, self.marker_mm) if self.markers and self.marker_mm else None,
            frames=self.frames,
            report=warn,
            progress=lambda takes: with_progress(takes, "Placing the views"),
        )
        if not prepared.scenes:
            raise click.ClickException("No scene could be solved; see above. Nothing was written.")
        return prepared
