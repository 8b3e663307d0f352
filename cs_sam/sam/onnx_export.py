"""Write SAM 2 as ONNX. It runs as a process of its own, so that its caller never loads torch."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from woodencube.cs_sam.sam.onnx_network import DECODER, ENCODER, FEATURES, PROMPTS, SEVERAL, SINGLE
from woodencube.cs_sam.sam.sam2_graphs import Decoder, Encoder
from woodencube.cs_sam.sam.torch_networks import load_model


@torch.no_grad()
def export(weights: Path, input_px: int, folder: Path) -> None:
    model = load_model(weights, input_px).requires_grad_(False)
    encoder, pixels = Encoder(model, input_px), torch.zeros(1, input_px, input_px, 3)
    features = [each.contiguous() for each in encoder(pixels)]
    _write(folder / ENCODER, encoder, {"pixels": pixels}, FEATURES)
    prompts = torch.zeros(2, 3, 2), torch.ones(2, 3, dtype=torch.int64)
    inputs = dict(zip(FEATURES + PROMPTS, [*features, *prompts], strict=True))
    any_number = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    shapes = [any_number if name in PROMPTS else None for name in inputs]
    _write(folder / DECODER, Decoder(model), inputs, SINGLE + SEVERAL, shapes)


def _write(path: Path, module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], shapes: Any = None) -> None:
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=shapes,
        opset_version=20,  # the first with Gelu as one operator
        dynamo=True,
        verbose=False,
    )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which only slow the loading
    program.save(path, external_data=True)  # weights in a file of their own are mapped, not parsed


if __name__ == "__main__":
    export(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
