"""From a decoded image to final boxes, on ONNX Runtime, beside YOLO26n-obb at the same input size.

The peer needs `pip install ultralytics`, which reports home: run this without a network. Its weights are random,
which does not change its time, as it has no NMS. It gets the leanest pre- and post-processing, not its own.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import click
import cv2
import numpy as np
import onnxruntime

from woodencube.dataset.images import images_in, read_image
from woodencube.detection import Detector
from woodencube.detection.runtime.export import export
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import box_to_quad


def peer(width: int, height: int, classes: int) -> Callable[[Rgb], Floats]:
    from ultralytics import YOLO
    from ultralytics.nn.tasks import OBBModel

    model = YOLO("yolo26n-obb.yaml")
    arguments = model.model.args
    model.model = OBBModel("yolo26n-obb.yaml", nc=classes, verbose=False)
    model.model.args, model.model.task = arguments, "obb"
    path = model.export(format="onnx", imgsz=(height, width), simplify=False, nms=False)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # as ours, or it would slow our turn
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def detect(image: Rgb) -> Floats:
        scale = min(width / image.shape[1], height / image.shape[0])
        small = cv2.resize(image, None, fx=scale, fy=scale)
        padded = cv2.copyMakeBorder(small, 0, height - small.shape[0], 0, width - small.shape[1], cv2.BORDER_CONSTANT)
        (rows,) = session.run(None, {"images": padded.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 255})
        assert rows.shape[2] == 7, "the export should be end to end"
        return box_to_quad(rows[0, rows[0, :, 4] > 0.25][:, [0, 1, 2, 3, 6]]) / scale

    return detect


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("images", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(run: Path, images: Path) -> None:
    pictures = [read_image(path) for path in list(images_in(images).files.values())[:50]]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        ours = Detector.load(export(run, Path("ours.onnx"))[0])
        width, height = ours.card.framing.input_px
        runners = {ours.card.model: ours.detect, "YOLO26n-obb": peer(width, height, len(ours.card.classes))}
    times_ms: dict[str, list[float]] = {name: [] for name in runners}
    for picture in pictures * 5:
        for name, detect in runners.items():
            start = time.perf_counter()
            detect(picture)
            times_ms[name].append(1000 * (time.perf_counter() - start))
    print(f"{width} x {height}, {np.mean([len(ours.detect(each).sure()) for each in pictures]):.1f} objects an image")
    for name, each in times_ms.items():
        print(f"{name}: median {np.median(each):.1f} ms, 95 % {np.percentile(each, 95):.1f} ms")


if __name__ == "__main__":
    main()
