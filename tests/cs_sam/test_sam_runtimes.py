import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import prompts_of

from woodencube.cs_sam import Prompt
from woodencube.cs_sam.sam import onnx_cache, runtimes
from woodencube.cs_sam.sam.onnx_cache import cached_export
from woodencube.cs_sam.sam.onnx_network import FILES, OnnxNetwork
from woodencube.cs_sam.sam.sam2_graphs import Encoder
from woodencube.cs_sam.sam.segmenter import Segmenter
from woodencube.cs_sam.sam.torch_networks import TransformersNetwork
from woodencube.geometry.errors import ModelError

INPUT_PX = 512
WINDOW = np.array([20.0, 10, 460, 330])
LABEL_WITHOUT_TORCH = """
import sys
import numpy as np
from woodencube.cs_sam import Annotator, Prompt
assert Annotator(device=sys.argv[1] or None).label(np.zeros((64, 64), np.uint8), [Prompt("a", (9, 9, 50, 50))])
assert not {"torch", "transformers", "openvino_telemetry"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def export(annotator):
    return cached_export(annotator.weights, INPUT_PX)


@pytest.fixture(scope="module")
def in_onnx(annotator):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WOODENCUBE_FLOAT32", "1")
        segmenter = Segmenter(annotator.weights, INPUT_PX, "cpu")
    assert isinstance(segmenter._network, OnnxNetwork)
    return segmenter


@pytest.fixture(scope="module")
def by_default(annotator):
    """In bfloat16, if this processor has it."""
    return annotator.segmenter


@pytest.fixture(scope="module")
def in_torch(annotator):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtimes, "is_sam2", lambda _: False)
        segmenter = Segmenter(annotator.weights, INPUT_PX, "cpu")
    assert isinstance(segmenter._network, TransformersNetwork)
    return segmenter


@pytest.fixture(scope="module")
def embeddings(in_onnx, in_torch, small_samples):
    return [each.embed(small_samples[0].image, WINDOW) for each in (in_onnx, in_torch)]


@pytest.fixture
def conversions(export, tmp_path, monkeypatch):
    """An empty cache, and a list of the conversions, each of which only copies the real export."""
    calls = []

    def convert(command, **_):
        calls.append(command)
        for name in FILES:
            shutil.copy(export / name, command[-1])
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setenv("WOODENCUBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(onnx_cache.subprocess, "run", convert)
    yield calls
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)


@pytest.fixture
def torch_stub(monkeypatch):
    monkeypatch.setattr(runtimes, "_open_in_torch", lambda *_: "torch")


def assert_same(masks, others):
    for mask, other in zip(masks, others, strict=True):
        assert mask.score == pytest.approx(other.score, abs=1e-3)
        assert mask.logits.xyxy_px == pytest.approx(other.logits.xyxy_px)
        np.testing.assert_allclose(mask.logits.values, other.logits.values, atol=2e-3)


def test_the_runtimes_give_the_same_grid(embeddings):
    for embedding in embeddings:
        assert (embedding.grid.shape, embedding.grid.dtype) == ((32, 32, 256), np.float32)
        assert embedding.xyxy_px == pytest.approx(WINDOW)
    np.testing.assert_allclose(embeddings[0].grid, embeddings[1].grid, atol=1e-4)


@pytest.mark.parametrize("windows", [[8, 4, 14, 7], [8, 4, 16, 8]])
@torch.no_grad()
def test_the_encoder_follows_the_larger_models_layouts(windows):
    widths = [16, 32, 64, 128]
    backbone = transformers.Sam2HieraDetConfig(
        hidden_size=widths[0],
        embed_dim_per_stage=widths,
        blocks_per_stage=[2, 3, 4, 3],
        num_attention_heads_per_stage=[2, 4, 8, 16],
        window_size_per_stage=windows,
        global_attention_blocks=[7],
    )
    vision = transformers.Sam2VisionConfig(
        backbone_config=backbone,
        backbone_channel_list=widths[::-1],
        backbone_feature_sizes=[[INPUT_PX // stride] * 2 for stride in (4, 8, 16)],
    )
    model = transformers.Sam2Model(transformers.Sam2Config(vision_config=vision)).eval()
    torch.manual_seed(0)
    for parameter in model.vision_encoder.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))  # biases start at 0, which would hide their handling
    pixels = torch.randn(1, INPUT_PX, INPUT_PX, 3)
    expected = model.get_image_embeddings(pixels.permute(0, 3, 1, 2))[-1][0].permute(1, 2, 0)
    np.testing.assert_allclose(Encoder(model, INPUT_PX)(pixels)[0], expected, atol=1e-3)


def test_the_runtimes_agree_on_every_kind_of_prompt(in_onnx, in_torch, embeddings, small_samples):
    boxes, centre = prompts_of(small_samples[0]), small_samples[0].truth[0].box[:2]
    # On the bare table the first mask is unstable, so SAM 2 falls back on another.
    bare = [Prompt("a", (x, y, x + 90, y + 70)) for x in (25, 190, 360) for y in (15, 130, 250)]
    prompts = [
        *boxes,
        *bare,
        Prompt("a", inside=[centre]),
        Prompt("a", inside=[centre, centre + 5], outside=[(30, 20)]),
        Prompt("a", boxes[0].box, inside=[centre]),
        Prompt("a", boxes[0].box, outside=[centre, centre + 9]),
    ]
    assert_same(in_onnx.segment(embeddings[0], prompts), in_torch.segment(embeddings[1], prompts))


def test_a_point_has_three_alternatives_and_segment_picks_one(in_onnx, in_torch, embeddings, small_samples):
    points = np.array([*(label.box[:2] for label in small_samples[0].truth), (30, 20), (400, 300)])
    offered = in_onnx.alternatives(embeddings[0], points)
    for point, masks, others in zip(points, offered, in_torch.alternatives(embeddings[1], points), strict=True):
        assert len(masks) == 3
        assert_same(masks, others)
        (chosen,) = in_onnx.segment(embeddings[0], [Prompt("a", inside=[point])])
        assert_same([chosen], [min(masks, key=lambda mask: abs(mask.score - chosen.score))])
    assert in_onnx.alternatives(embeddings[0], np.empty((0, 2))) == []


def test_the_processors_own_precision_hardly_moves_a_mask(by_default, in_onnx, small_samples):
    for sample in small_samples[:2]:
        masks = (e.segment(e.embed(sample.image, WINDOW), prompts_of(sample)) for e in (by_default, in_onnx))
        for pair in zip(*masks, strict=True):
            one, other = (each.logits.resampled(WINDOW, 1).values > 0 for each in pair)
            assert (one & other).sum() / (one | other).sum() > 0.98


@pytest.mark.parametrize("runtime", ["by_default", "in_onnx", "in_torch"])
def test_threads_do_not_disturb_each_other(request, runtime, small_samples):
    segmenter = request.getfixturevalue(runtime)

    def masks_of(sample):
        return segmenter.segment(segmenter.embed(sample.image, WINDOW), prompts_of(sample))

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(masks_of, small_samples[:2]))
    for masks, sample in zip(together, small_samples, strict=False):
        assert_same(masks, masks_of(sample))


def test_a_warm_start_is_silent_and_does_not_import_torch(export):
    device = "cpu" if runtimes._may_have_gpu() else ""
    result = subprocess.run([sys.executable, "-c", LABEL_WITHOUT_TORCH, device], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_gpu_is_left_to_torch(annotator, torch_stub, monkeypatch):
    monkeypatch.setattr(runtimes, "_may_have_gpu", lambda: True)
    monkeypatch.setattr("woodencube.cs_sam.sam.torch_networks.choose_device", lambda _: torch.device("cuda", 0))
    assert runtimes.open_network(annotator.weights, INPUT_PX, None) == "torch"


def test_the_papers_input_size_is_left_to_torch(annotator, torch_stub):
    assert runtimes.open_network(annotator.weights, 1024, "cpu") == "torch"


@pytest.mark.slow
def test_two_processes_share_one_conversion(annotator, tmp_path):
    environment = os.environ | {"WOODENCUBE_CACHE": str(tmp_path)}
    arguments = [sys.executable, "-c", LABEL_WITHOUT_TORCH, "cpu"]
    processes = [subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    (notice,) = "".join(process.communicate()[1] for process in processes).splitlines()
    assert str(tmp_path) in notice
    assert [process.returncode for process in processes] == [0, 0]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("decoder.onnx.data", flip_a_bit),
        ("encoder.onnx.data", lambda path: os.truncate(path, 1000)),
        ("encoder.onnx", Path.unlink),
        ("manifest.json", lambda path: path.write_text("[]")),
        ("manifest.json", lambda path: path.write_bytes(b"\xff{")),
    ],
)
def test_a_damaged_cache_is_rebuilt(annotator, conversions, name, damage):
    folder = cached_export(annotator.weights, INPUT_PX)
    sound = (folder / name).read_bytes()
    damage(folder / name)
    (folder / "partial-abandoned").mkdir()
    assert cached_export(annotator.weights, INPUT_PX) == cached_export(annotator.weights, INPUT_PX) == folder
    assert len(conversions) == 2
    assert (folder / name).read_bytes() == sound
    assert not list(folder.glob("partial-*"))


def test_other_weights_or_another_size_are_converted_anew(conversions, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text("one")
    first = cached_export(tmp_path, INPUT_PX)
    os.utime(tmp_path / "model.safetensors", (1, 1))
    assert cached_export(tmp_path, INPUT_PX) == first != cached_export(tmp_path, 256)
    assert len(conversions) == 3


def test_a_read_only_cache_is_used_if_it_is_whole(annotator, conversions, torch_stub, monkeypatch):
    cached_export(annotator.weights, INPUT_PX)

    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(onnx_cache, "FileLock", refuse)  # modes would not stop root
    assert isinstance(runtimes.open_network(annotator.weights, INPUT_PX, "cpu"), OnnxNetwork)
    assert runtimes.open_network(annotator.weights, 256, "cpu") == "torch"


def test_a_cache_that_cannot_be_written_does_not_stop_the_run(
    annotator, in_onnx, embeddings, small_samples, tmp_path, monkeypatch, capsys
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WOODENCUBE_CACHE", str(tmp_path / "file" / "cache"))
    segmenter, prompts = Segmenter(annotator.weights, INPUT_PX, "cpu"), prompts_of(small_samples[0])
    (notice,) = capsys.readouterr().err.splitlines()
    assert "set WOODENCUBE_CACHE" in notice
    masks = segmenter.segment(segmenter.embed(small_samples[0].image, WINDOW), prompts)
    assert_same(masks, in_onnx.segment(embeddings[0], prompts))


def test_a_failed_conversion_is_reported_and_torch_goes_on(annotator, conversions, torch_stub, monkeypatch, capsys):
    failure = subprocess.CompletedProcess([], 1, stderr="Traceback\nOSError: No space left on device\n")
    monkeypatch.setattr(onnx_cache.subprocess, "run", lambda *_, **__: failure)
    assert runtimes.open_network(annotator.weights, INPUT_PX, "cpu") == "torch"
    assert capsys.readouterr().err.endswith("status 1. OSError: No space left on device.\n")


def test_damaged_weights_are_named(annotator, tmp_path, monkeypatch):
    monkeypatch.setenv("WOODENCUBE_CACHE", str(tmp_path / "cache"))
    shutil.copy(annotator.weights / "config.json", tmp_path)
    (tmp_path / "model.safetensors").write_text("half a download")
    with pytest.raises(ModelError, match="download it again"):
        Segmenter(tmp_path, INPUT_PX, "cpu")
