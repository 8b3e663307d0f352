"""Grasps judged from the truth, and the service's speed and memory."""

import json
import socket
import threading
import time
from collections import Counter
from contextlib import closing, nullcontext
from ipaddress import IPv4Address
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import shapely
from harness import run_command
from loop import name_groups
from shapely import affinity

from woodencube.capture.arm.kinematics import solve
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.scenes.recorded import SceneRecord, read_scenes
from woodencube.detection.runtime.cached_export import load_exported
from woodencube.geometry.boxes import box_to_quad, quad_to_box
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Xyzabc
from woodencube.picking.assembly import planner_for
from woodencube.picking.log import Log
from woodencube.picking.messages import Code
from woodencube.picking.rehearsal import stocked
from woodencube.picking.server import Server
from woodencube.picking.service import Service
from woodencube.picking.viewpoint import Viewpoint

PATH = click.Path(exists=True, path_type=Path)
out_option = click.option("--out", required=True, type=click.Path(path_type=Path))
FINGERS = shapely.box(-39, -10, 39, 10) - shapely.box(-31, -11, 31, 11)  # 20 x 8, open to 62
DEPTH_MM, SPARE_MM, MOST_MM = 20, 4, 3


@click.group(help=__doc__)
def main() -> None:
    pass


def true_parts(folder: Path, name: str, scene: SceneRecord) -> list[tuple[shapely.Polygon, float, bool]]:
    """Each part's footprint, its top, and whether it is a stray. Without ``truth_3d``, all are cubes on the table."""
    if (path := folder / "truth_3d" / f"{name}.json").exists():
        boxes = [
            (e, [e["x_mm"], e["y_mm"], *e["size_mm"], np.radians(e["yaw_deg"])]) for e in json.loads(path.read_text())
        ]
        round_ = {"Can", "Lid"}  # whose truth is the square round them
        return [
            (
                shapely.Point(box[:2]).buffer(box[2] / 2)
                if e["class"] in round_
                else shapely.Polygon(box_to_quad(box)),
                e["top_z_mm"],
                e["stray"],
            )
            for e, box in boxes
        ]
    parts: list[tuple[shapely.Polygon, float, bool]] = []
    seen = [(label, view_of(scene, frame)) for frame in scene.frames for label in labels_of(folder, frame.image)]
    for label, view in sorted(seen, key=lambda each: each[0].difficulty):
        top = shapely.Polygon(view.back_project(label.quad, scene.cube_edge_mm)[:, :2])
        if not any(each.contains(top.centroid) for each, _, _ in parts):
            parts.append((top, scene.cube_edge_mm, False))
    return parts


def labels_of(folder: Path, image: str) -> list:
    return dota.read_labels(
        folder / ("truth" if (folder / "truth").is_dir() else "labelTxt") / f"{Path(image).stem}.txt"
    )


def view_of(scene: SceneRecord, frame) -> View:
    return View(scene.camera, scene.base_T_camera(frame.flange_in_base.pose))


def fingers_at(x_mm: float, y_mm: float, yaw_rad: float) -> shapely.Geometry:
    return affinity.translate(affinity.rotate(FINGERS, yaw_rad, (0, 0), use_radians=True), x_mm, y_mm)


def judged(folder: Path, found: dict) -> Counter[str]:
    """The grasps of each image are made in their order."""
    tally = Counter[str]()
    for name, scene in read_scenes(folder / "scenes").items():
        parts = true_parts(folder, name, scene)
        for frame in scene.frames:
            view, left, result = view_of(scene, frame), list(parts), found[Path(frame.image).stem]
            tally.update(f"refused: {each['reason'].partition(':')[0]}" for each in result["refused"])
            for grasp in result["grasps"]:
                part = min(
                    left,
                    key=lambda e: np.linalg.norm(
                        np.subtract([*e[0].centroid.coords[0], e[1]], [grasp[a] for a in "XYZ"])
                    ),
                )
                error_mm = np.abs(np.subtract([*part[0].centroid.coords[0], part[1]], [grasp[axis] for axis in "XYZ"]))
                fingers = fingers_at(grasp["X"], grasp["Y"], np.radians(grasp["A"]))
                tally["grasps"] += 1
                tally["collide"] += any(e.intersects(fingers) and z > grasp["Z"] - DEPTH_MM for e, z, _ in left)
                tally["over 3 mm out"] += bool(error_mm.max() > MOST_MM or part[2])
                left.remove(part)
            whole = [each.quad.mean(axis=0) for each in labels_of(folder, frame.image) if not each.difficulty]
            for part in parts:
                x_mm, y_mm, _, _, yaw_rad = quad_to_box(np.array(part[0].exterior.coords)[:4])
                others = [e for e, z, _ in parts if e is not part[0] and z > part[1] - DEPTH_MM]
                gaps_mm = [shapely.distance(fingers_at(x_mm, y_mm, yaw_rad + turn), others) for turn in (0, np.pi / 2)]
                at_px = view.project(np.array([x_mm, y_mm, part[1]]))
                if (
                    not part[2]
                    and any(np.linalg.norm(e - at_px) < 5 for e in whole)
                    and any((e >= SPARE_MM).all() for e in gaps_mm)
                ):
                    tally["with room"] += 1
                    tally["of those offered"] += part not in left
    return tally


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("run", type=PATH)
@click.argument("folder", type=PATH)
@out_option
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def recorded(run: Path, folder: Path, out: Path, flags: tuple[str, ...]) -> None:
    """Judge the grasps of cube-detect, with FLAGS, on a folder of posed images of cubes with their true labels."""
    run_command("cube-detect", run, folder, "--out", out, "--fingers", "20x8", "--opening-mm", 62, *flags)
    for name, number in sorted(judged(folder, json.loads((out / "grasps.json").read_text())).items()):
        print(f"{number:6}  {name}")


@main.command()
@out_option
@click.option("--minutes", default=10.0, show_default=True)
def train(out: Path, minutes: float) -> None:
    """Make OUT/run for cube-pick --sim, from the product's own calibration and its own labels of cubes and parts."""
    out.mkdir(parents=True, exist_ok=True)
    calibration, parts = out / "calibration.json", out / "parts"
    run_command("cube-capture", "calibrate", "--sim", "--out", calibration)
    recording = ("run", "--sim", "--calibration", calibration, "--out", parts, "--views", 5, "--scale", 0.5)
    run_command("cube-capture", *recording, "--arrangements", 12)
    run_command("cube-capture", *recording, "--arrangements", 24, "--parts", 10)
    run_command("cube-annotate", "run", parts, shown=True)
    name_groups(parts)
    run_command("cube-annotate", "run", parts, shown=True)
    run_command("cube-train", parts, "--out", out / "run", "--minutes", minutes, shown=True)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


@main.command()
@click.argument("run", type=PATH)
@out_option
@click.option("--requests", default=400, show_default=True)
@click.option("--scale", default=1.0, show_default=True, help="Of 2448 x 2048 pixels a side.")
@click.option("--pause-ms", default=0, show_default=True, help="Between a reply and the next request.")
def service(run: Path, out: Path, requests: int, scale: float, pause_ms: int) -> None:
    """From request to reply through the socket, with the log on. Frames of full boards are rendered beforehand."""
    detector, loopback, shots = load_exported(run, print), IPv4Address("127.0.0.1"), []
    with simulated_cell(scale) as world:
        cell, stock = stocked(world.cell, detector, own_cell=False)
        for number in range(4):
            world.camera.show(stock.board(0, number, cell.sweep.centre_mm))
            for step_mm in (0, 100, 0, 100, 0, 100):
                pose = world.looking_pose(cell.focus[-1])
                pose[1, 3] += step_mm
                world.controller.joints_rad = solve(pose, cell.rig.park_rad)
                shots.append((Xyzabc.from_pose(pose).model_dump(), world.camera.grab(timeout_s=1)))
    frames = cycle(image for _, image in shots)
    camera = SimpleNamespace(configure=lambda exposure: exposure, grab=lambda timeout_s: next(frames))
    planner = planner_for(detector, cell.sweep.cube_edge_mm, cell, cell.gripper, None)
    viewpoint, times_ms, codes = Viewpoint(world.calibration, np.eye(4), world.base_T_table), [], Counter[str]()
    with closing(Log(out, 50)) as log:
        answer = Service(cell, viewpoint, detector, planner, lambda: nullcontext(camera), log).answer
        with Server((loopback, 0), loopback, answer) as server, socket.create_connection(server.address) as link:
            (thread := threading.Thread(target=server.serve)).start()
            replies, start_cpu_s = link.makefile(), time.process_time()
            for number, (flange, _) in zip(range(1, requests + 1), cycle(shots)):
                start_s = time.perf_counter()
                link.sendall(json.dumps({"id": number, "flange": flange}).encode() + b"\n")
                codes[Code(json.loads(replies.readline())["code"]).name] += 1
                times_ms.append(1000 * (time.perf_counter() - start_s))
                time.sleep(pause_ms / 1000)
                if number % max(requests // 5, 1) == 0:
                    print(f"After {number} requests: {resident_mb():.0f} MB", flush=True)
            server.stop()
            thread.join()
    print("Median {:.0f} ms, 95th percentile {:.0f} ms".format(*np.percentile(times_ms, [50, 95])), dict(codes))
    print(f"{1000 * (time.process_time() - start_cpu_s) / requests:.0f} ms of processor time each, with the log's")
    print(f"The log holds {sum(path.stat().st_size for path in out.iterdir()) / 1e6:.1f} of 50 MB")


if __name__ == "__main__":
    main()
