"""SAM and SAM 2 in PyTorch, on any device."""

import pickle
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from woodencube.cs_sam.sam.networks import NATIVE_INPUT_PX, Array, Features
from woodencube.cs_sam.sam.weights import SAM2_TYPES
from woodencube.geometry.errors import ModelError
from woodencube.geometry.torch_device import choose_device as choose_device


class _TorchNetwork(ABC):
    """Moves arrays to the device and back. What the decoder needs of an image stays on the device."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._model, self._device = model.eval().to(device), device
        # Decoding costs 30 MB a prompt at full size, and a CPU gains nothing from large batches.
        self.batch_size = 4 if device.type == "cpu" else 32

    @torch.inference_mode()
    def encode(self, pixels: Array) -> Features:
        state = self._encode(torch.from_numpy(pixels[None]).to(self._device).permute(0, 3, 1, 2))
        grid = state if isinstance(state, Tensor) else state[-1]  # SAM 2 has finer levels before it
        return Features(grid[0].permute(1, 2, 0).contiguous().cpu().numpy(), state)

    @torch.inference_mode()
    def decode(
        self, features: Features, boxes: Array | None, points: Array | None, inside: Array | None, *, several: bool
    ) -> tuple[Array, Array]:
        moved = [None if each is None else torch.from_numpy(each).to(self._device) for each in (boxes, points, inside)]
        logits, scores = self._decode(features.state, moved[0], moved[1], moved[2], several=several)
        return logits.cpu().numpy(), scores.cpu().numpy()

    @abstractmethod
    def _encode(self, pixels: Tensor) -> Any: ...

    @abstractmethod
    def _decode(
        self, state: Any, boxes: Tensor | None, points: Tensor | None, inside: Tensor | None, *, several: bool
    ) -> tuple[Tensor, Tensor]: ...


class TransformersNetwork(_TorchNetwork):
    """SAM or SAM 2 from a folder in the ``transformers`` layout. Only SAM 2 can change its input size."""

    def __init__(self, folder: Path, input_px: int, device: torch.device) -> None:
        super().__init__(load_model(folder, input_px), device)
        self.keeps_aspect: bool = self._model.config.model_type == "sam"
        self.input_px = NATIVE_INPUT_PX if self.keeps_aspect else input_px

    def _encode(self, pixels: Tensor) -> Any:
        return self._model.get_image_embeddings(pixels)

    def _decode(
        self, state: Any, boxes: Tensor | None, points: Tensor | None, inside: Tensor | None, *, several: bool
    ) -> tuple[Tensor, Tensor]:
        prompts = {"input_boxes": boxes, "input_points": points, "input_labels": inside}
        batched = {name: value[None] for name, value in prompts.items() if value is not None}
        output = self._model(image_embeddings=state, multimask_output=several, **batched)
        return output.pred_masks[0], output.iou_scores[0]


class OriginalNetwork(_TorchNetwork):
    """One of the original ``sam_vit_*.pth`` checkpoints. Its size is read from the weights, and no code in it runs."""

    input_px = NATIVE_INPUT_PX
    keeps_aspect = True

    def __init__(self, checkpoint: Path, device: torch.device) -> None:
        from segment_anything import sam_model_registry

        try:
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
            size = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}[state["image_encoder.pos_embed"].shape[-1]]
            model = sam_model_registry[size]()
            model.load_state_dict(state)
        except (pickle.UnpicklingError, EOFError, LookupError, OSError, RuntimeError, TypeError) as error:
            raise ModelError(
                f"{checkpoint} is not a whole SAM checkpoint (sam_vit_b, _l or _h). "
                "For SAM 2, give a hub name or the folder that holds config.json."
            ) from error
        super().__init__(model, device)

    def _encode(self, pixels: Tensor) -> Any:
        return self._model.image_encoder(pixels)

    def _decode(
        self, state: Any, boxes: Tensor | None, points: Tensor | None, inside: Tensor | None, *, several: bool
    ) -> tuple[Tensor, Tensor]:
        encoder = self._model.prompt_encoder
        sparse, dense = encoder(points=None if points is None else (points, inside), boxes=boxes, masks=None)
        logits, scores = self._model.mask_decoder(state, encoder.get_dense_pe(), sparse, dense, several)
        return logits, scores


def load_model(folder: Path, input_px: int) -> Any:
    """The ``transformers`` model in a folder. SAM 2 is set to ``input_px``."""
    import transformers
    from safetensors import SafetensorError

    # SAM 2 is published with its video parts, and leaving those out is reported at length.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        kind = transformers.AutoConfig.from_pretrained(folder).model_type
        if kind not in {"sam", *SAM2_TYPES}:
            raise ModelError(f"{folder} holds a model of type {kind}, not SAM or SAM 2.")
        family: Any = transformers.SamModel if kind == "sam" else transformers.Sam2Model
        model, report = family.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise ModelError(f"The model in {folder} could not be read; download it again. {error}") from error
    if report["missing_keys"]:
        raise ModelError(f"The weights in {folder} do not belong to its config.json.")
    if kind != "sam":
        model.prompt_encoder.input_image_size = input_px
        model.prompt_encoder.image_embedding_size = (input_px // 16,) * 2
        model.backbone_feature_sizes = [(input_px // stride,) * 2 for stride in (4, 8, 16)]
    return model.eval()
