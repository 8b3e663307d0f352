"""SAM's networks behind one interface: encode a square picture once, then decode prompts on it."""

import pickle
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from woodencube.geometry.errors import ModelError

NATIVE_INPUT_PX = 1024


class Network(Protocol):
    input_px: int
    keeps_aspect: bool
    """SAM pads a picture to a square; SAM 2 stretches it."""

    def encode(self, pixels: Tensor) -> Any:
        """Embed normalised pixels of shape (1, 3, input_px, input_px)."""

    def decode(
        self, embedding: Any, boxes: Tensor | None, points: Tensor | None, inside: Tensor | None, *, several: bool
    ) -> tuple[Tensor, Tensor]:
        """Logits (B, M, h, w) and scores (B, M) for boxes (B, 4), points (B, N, 2) and their flags (B, N)."""


class TransformersNetwork:
    """SAM or SAM 2 from a folder in the ``transformers`` layout. Only SAM 2 can change its input size."""

    def __init__(self, folder: Path, input_px: int, device: torch.device) -> None:
        import transformers
        from safetensors import SafetensorError

        # SAM 2 is published with its video parts, and leaving those out is reported at length.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            kind = transformers.AutoConfig.from_pretrained(folder).model_type
            if kind not in {"sam", "sam2", "sam2_video"}:
                raise ModelError(f"{folder} holds a model of type {kind}, not SAM or SAM 2.")
            self.keeps_aspect = kind == "sam"
            family: Any = transformers.SamModel if self.keeps_aspect else transformers.Sam2Model
            model, report = family.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise ModelError(f"The model in {folder} could not be read; download it again. {error}") from error
        if report["missing_keys"]:
            raise ModelError(f"The weights in {folder} do not belong to its config.json.")
        self._model = model.eval().to(device)
        self.input_px = NATIVE_INPUT_PX if self.keeps_aspect else input_px
        if not self.keeps_aspect:
            model.prompt_encoder.input_image_size = input_px
            model.prompt_encoder.image_embedding_size = (input_px // 16,) * 2
            model.backbone_feature_sizes = [(input_px // stride,) * 2 for stride in (4, 8, 16)]

    def encode(self, pixels: Tensor) -> Any:
        return self._model.get_image_embeddings(pixels)

    def decode(
        self, embedding: Any, boxes: Tensor | None, points: Tensor | None, inside: Tensor | None, *, several: bool
    ) -> tuple[Tensor, Tensor]:
        prompts = {"input_boxes": boxes, "input_points": points, "input_labels": inside}
        batched = {name: value[None] for name, value in prompts.items() if value is not None}
        output = self._model(image_embeddings=embedding, multimask_output=several, **batched)
        return output.pred_masks[0], output.iou_scores[0]


class OriginalNetwork:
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
        self._model = model.eval().to(device)

    def encode(self, pixels: Tensor) -> Any:
        return self._model.image_encoder(pixels)

    def decode(
        self, embedding: Any, boxes: Tensor | None, points: Tensor | None, inside: Tensor | None, *, several: bool
    ) -> tuple[Tensor, Tensor]:
        encoder = self._model.prompt_encoder
        sparse, dense = encoder(points=None if points is None else (points, inside), boxes=boxes, masks=None)
        logits, scores = self._model.mask_decoder(embedding, encoder.get_dense_pe(), sparse, dense, several)
        return logits, scores
