"""The share of RSI replies that are on time while the arm moves and 5-megapixel PNG frames are saved without a pause.

The judge is the simulated controller, in a process of its own. Run: python benchmarks/rsi.py [--seconds 60]
"""

import argparse
import gc
import itertools
import multiprocessing
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from woodencube.capture.arm import ArmConfig, open_arm
from woodencube.capture.arm.kuka.responder import claim_priority
from woodencube.capture.simulation.controller import SimulatedController
from woodencube.dataset.images import write_image

HOME_RAD = np.radians([0, -90, 90, 0, 90, 0])
AWAY_RAD = np.radians([20, -75, 95, 5, 70, 30])
TARGET = 0.999


def judge(pipe: Connection) -> None:
    """A real controller has a computer to itself, so this one asks for priority too."""
    real_time = claim_priority()
    gc.freeze()
    with SimulatedController(HOME_RAD, "rsi") as controller:
        pipe.send((controller.arm_config, real_time))
        while pipe.recv():
            pipe.send((controller.cycles.count, controller.cycles.on_time))


def save_frames(path: Path, finished: threading.Event) -> int:
    frame = np.random.default_rng(0).integers(120, 140, (2048, 2448, 3), dtype=np.uint8)
    saved = 0
    while not finished.is_set():
        write_image(path, frame)
        saved += 1
    return saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--savers", type=int, default=2, help="threads that save frames")
    arguments = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    process = context.Process(target=judge, args=(far_end,), daemon=True)
    process.start()
    far_end.close()
    config, real_time = pipe.recv()
    config = config.model_copy(update={"late_limit_ms": ArmConfig.model_fields["late_limit_ms"].default})

    finished = threading.Event()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool, open_arm(config) as arm:
        savers = [pool.submit(save_frames, Path(folder, f"{i}.png"), finished) for i in range(arguments.savers)]
        try:
            pipe.send(True)
            before, began = np.array(pipe.recv()), time.monotonic()
            targets = itertools.cycle([AWAY_RAD, HOME_RAD])
            while time.monotonic() - began < arguments.seconds:
                arm.move_to(next(targets), timeout_s=30)
            pipe.send(True)
            cycles, on_time = np.array(pipe.recv()) - before
            seconds = time.monotonic() - began
        finally:
            finished.set()
        frames = sum(saver.result() for saver in savers)
    pipe.send(False)
    process.join()

    print(f"{cycles} cycles of {config.cycle_ms} ms in {seconds:.1f} s, {frames} frames saved meanwhile")
    print(f"real-time priority: {'yes' if real_time else 'not allowed (see docs/arm.md)'}")
    print(f"replies on time: {on_time / cycles:.3%} ({cycles - on_time} late; target {TARGET:.1%})")
    sys.exit(int(on_time / cycles < TARGET))


if __name__ == "__main__":
    main()
