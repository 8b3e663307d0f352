"""``cube-pick``."""

import json
import signal
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from woodencube.cli.console import Command, count, say, say_next, say_table, warn, with_progress
from woodencube.cli.options import FILE, FILE_OR_FOLDER, NEW_FOLDER

if TYPE_CHECKING:
    from woodencube.detection import Detector


@click.command(cls=Command)
@click.version_option(package_name="woodencube")
@click.argument("run", type=FILE_OR_FOLDER)
@click.option("--cell", type=FILE, help="The cell's file, with its [gripper] and [pick] tables.")
@click.option("--focus", metavar="NAME", help="The focus that the lens is set to, if the cell has several.")
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    help="Of a part that is picked.  [default: 0.2, or the run's from one view]",
)
@click.option("--list-classes", is_flag=True, help="Show each class's size, outline and grips, and stop.")
@click.option(
    "--collect", type=NEW_FOLDER, help="Add the logged images that it was unsure of to this dataset, and stop."
)
@click.option("--sim", is_flag=True, help="Let the simulated robot clear arrangements, and judge each grasp.")
@click.option("--boards", type=click.IntRange(1), help="With --sim: how many arrangements.  [default: 5]")
@click.option("--seed", type=click.IntRange(0), help="With --sim: other seeds give other arrangements.  [default: 0]")
@click.option(
    "--scale",
    type=click.FloatRange(0.05, 1),
    help="With --sim: the share of the camera's pixels a side.  [default: 0.5]",
)
@click.option("--calibration", type=FILE, help="With --sim: the file of calibrate --sim.  [default: the true one]")
@click.option("--json", "as_json", is_flag=True, help="With --sim: print the figures as JSON.")
def main(
    run: Path,
    cell: Path | None,
    focus: str | None,
    min_score: float | None,
    list_classes: bool,
    collect: Path | None,
    sim: bool,
    **simulation: Any,
) -> None:
    """Answer a robot's requests for grasps, with RUN: a run, a checkpoint or an ONNX export.

    The robot's program is in charge, and this never moves the arm. With no hardware, try: cube-pick RUN --sim
    """
    from woodencube.detection.runtime.cached_export import load_exported

    given = {name: value for name, value in simulation.items() if value is not None and value is not False}
    if given and not sim:
        raise click.UsageError(f"--{next(iter(given)).removeprefix('as_')} goes only with --sim.")
    if sum(map(bool, (sim, list_classes, collect))) > 1:
        raise click.UsageError("Give only one of --sim, --list-classes and --collect.")
    if not (cell or sim or list_classes):
        raise click.UsageError("Give --cell, or try --sim.")
    if sim:
        _rehearse(load_exported(run, warn), cell, focus, min_score, **given)
    elif list_classes:
        _list_classes(load_exported(run, warn), cell)
    elif cell and collect:
        _collect(run, cell, collect)
    elif cell:
        _serve(run, cell, focus, min_score)


def _serve(run: Path, path: Path, focus: str | None, least_score: float | None) -> None:
    from woodencube.capture.camera import open_camera
    from woodencube.capture.cell import load_cell
    from woodencube.detection.runtime.cached_export import load_exported
    from woodencube.picking.assembly import chosen_focus, planner_for
    from woodencube.picking.log import Log
    from woodencube.picking.messages import Reply, Request
    from woodencube.picking.server import Server
    from woodencube.picking.service import Service
    from woodencube.picking.viewpoint import cell_viewpoint

    cell = load_cell(path)
    if not cell.pick.listen_ip:
        raise click.ClickException(
            f"{path}: [pick] listen_ip needs a value: this PC's address on the controller's network."
        )
    viewpoint, detector = cell_viewpoint(cell, chosen_focus(cell, focus)), load_exported(run, warn)
    if fault := viewpoint.judged_by(detector.parts).fault:
        raise click.ClickException(f"No grasp could be trusted: {fault}.")
    planner = planner_for(detector, cell.sweep.cube_edge_mm, cell, cell.gripper, least_score)

    def answer(request: Request) -> Reply:
        reply = service.answer(request)
        if reply.code < 0:
            warn(f"Request {reply.id}: {reply.code.name}: {reply.message}")
        return reply

    with (
        Server((cell.pick.listen_ip, cell.pick.listen_port), cell.arm.controller_ip, answer, warn) as server,
        closing(Log(cell.pick.log, cell.pick.log_mb, warn)) as log,
        closing(Service(cell, viewpoint, detector, planner, partial(open_camera, cell.camera), log)) as service,
    ):
        service.open()
        if planner.gripper.kind == "fingers" and not cell.gripper.opening_mm:
            warn(f"[gripper] opening_mm is not given, so it is taken to be {planner.gripper.opening_mm:g}.")
        if not cell.gripper.tool:
            warn("[gripper] tool is not given, so reach and the camera's clearance are checked for an assumed one.")
        say("Listening on {}:{}".format(*server.address) + f" for {cell.arm.controller_ip}. Ctrl+C stops.")
        with suppress(ValueError):  # outside the main thread
            signal.signal(signal.SIGTERM, lambda *_: server.stop())
        with suppress(KeyboardInterrupt):
            server.serve()


def _rehearse(
    detector: "Detector",
    path: Path | None,
    focus: str | None,
    least_score: float | None,
    boards: int = 5,
    seed: int = 0,
    scale: float = 0.5,
    calibration: Path | None = None,
    as_json: bool = False,
) -> None:
    from woodencube.capture.simulation.cell import simulated_cell
    from woodencube.picking.rehearsal import rehearsal_in

    with simulated_cell(scale, seed, calibration=calibration, cell_file=path) as world:
        rehearsal = rehearsal_in(world, detector, focus, least_score, own_cell=bool(path))
        with rehearsal.connected() as link:
            for number in with_progress(range(boards), "Clearing"):
                rehearsal.clear(link, rehearsal.board(seed, number))
    tally = rehearsal.tally
    figures = {"boards": boards, **tally.figures()}
    if as_json:
        click.echo(json.dumps(figures, indent=1))
    else:
        say_table(
            ["figure", "value"], [[name, "-" if value is None else f"{value:g}"] for name, value in figures.items()]
        )
        say(f"Picked {tally.picked} of {tally.parts} that can be freed, with {count(tally.collisions, 'collision')}.")
        say_next("cube-capture", "controller-files", "--cell", path or "cell.toml", lead="Next, for a real cell:")


def _list_classes(detector: "Detector", path: Path | None) -> None:
    from woodencube.capture.cell import load_cell
    from woodencube.capture.pick_config import Gripper
    from woodencube.picking.assembly import planner_for
    from woodencube.picking.grips import grips_of

    cell = load_cell(path) if path else None
    edge_mm, gripper = (cell.sweep.cube_edge_mm, cell.gripper) if cell else (None, Gripper())
    planner = planner_for(detector, edge_mm, cell, gripper, 0)
    for name, shape in planner.shapes.items():
        grips = grips_of(shape, planner.gripper, planner.own_grasps.get(name))
        say("{}: {:.1f} x {:.1f} x {:.1f} mm".format(name, *shape.sides_mm, shape.height_mm))
        say(f"  symmetry: {shape.symmetry}, and {shape.outline_symmetry} of the outline alone")
        say(f"  outline:  {' '.join(f'({x:z.1f}, {y:z.1f})' for x, y in shape.outline_mm)}")
        say(f"  grips:    {'; '.join(map(str, grips)) or 'none: this gripper cannot hold it'}")


def _collect(run: Path, path: Path, root: Path) -> None:
    from woodencube.capture.cell import load_cell
    from woodencube.picking.log import collect_unsure

    folder = load_cell(path).pick.log
    say(f"Added {count(added := collect_unsure(folder, root), 'image')} from {folder} to {root}")
    if added:
        say_next("cube-annotate", "run", root, "--prompts", run)


if __name__ == "__main__":
    main(prog_name="cube-pick")
