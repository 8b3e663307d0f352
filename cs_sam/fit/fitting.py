"""From an image's masks to its oriented boxes, by the paper's method or ours. No network runs here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from woodencube.cs_sam.fit.blocks import Block, Subject
from woodencube.cs_sam.fit.chamfers import with_chamfers
from woodencube.cs_sam.fit.outline import is_cut
from woodencube.cs_sam.fit.perspective import Perspective
from woodencube.cs_sam.fit.rectangles import TIGHT, fit_rectangles, usual_gap
from woodencube.cs_sam.fit.shapes import find_blocks
from woodencube.cs_sam.fit.stages import fit_blocks
from woodencube.cs_sam.fit.tops import fit_top
from woodencube.cs_sam.prompts import Prompt
from woodencube.cs_sam.sam.masks import Mask, Region, denoise
from woodencube.cs_sam.settings import Shape
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import (
    box_to_quad,
    clip_to_image,
    envelope,
    grow,
    min_area_box,
    quad_to_box,
    xyxy_to_quad,
)
from woodencube.geometry.raster import Raster

_MASK_CELLS = 200  # across an object, whatever its size
_PAPER_MOST_CELLS = 4096  # across a mask, which bounds the memory for a very large one
_PROMPT_MARGIN = 0.02  # of a prompt's size, on each side, so that a tight prompt does not trim the mask
_OPENING_CELLS = 5  # narrower threads of a mask are removed
_LEAST_CORE = 0.85  # of a mask. A core that is smaller has lost more than a rim
_LEAST_PIECE_SHARE = 0.2  # of the largest piece's area; smaller pieces are specks


@dataclass(frozen=True, eq=False)
class Fit:
    """A box and the steps that led to it. Where SAM found nothing, ``region`` is None and the box is the prompt's."""

    prompt: Prompt
    mask: Mask
    region: Region | None
    quad: Floats
    block: Block | None = None
    lead: float = np.inf
    """How much likelier its perspective is than one under which another face is the top, as a log-likelihood."""

    @property
    def box(self) -> Floats:
        return quad_to_box(self.quad)


def fit_paper(image: Rgb, prompts: Sequence[Prompt], masks: Sequence[Mask]) -> list[Fit]:
    """CS-SAM as published: mask, denoising, convex hull, rectangle of least area."""
    fits = []
    for prompt, mask in zip(prompts, masks, strict=True):
        cell_px = max(1, np.ceil(_size_px(mask.logits.xyxy_px).max() / _PAPER_MOST_CELLS))
        region = denoise(mask.binary(image.shape, cell_px))
        fits.append(Fit(prompt, mask, region, box_to_quad(min_area_box((region or _whole_prompt(prompt, image)).hull))))
    return fits


def fit_ours(
    image: Rgb,
    prompts: Sequence[Prompt],
    masks: Sequence[Mask],
    shape: Shape = "auto",
    *,
    focal_px: float | None = None,
    enclosing: bool = False,
) -> list[Fit]:
    """Top faces if blocks tell the image's perspective, and otherwise tight rectangles."""
    boxes_xyxy = [prompt.visible_box(image.shape) for prompt in prompts]
    found = [region_of(mask, xyxy, image.shape) for mask, xyxy in zip(masks, boxes_xyxy, strict=True)]
    regions = [region or _whole_prompt(prompt, image) for region, prompt in zip(found, prompts, strict=True)]
    # A prompt says nothing about the size of an object that the border cuts.
    subjects = [
        Subject(e, mask.certainty, None if is_cut(e, image.shape) else xyxy)
        for e, mask, xyxy in zip(regions, masks, boxes_xyxy, strict=True)
    ]

    blocks, lead, usual = dict[int, Block](), np.inf, Perspective.straight_down(image.shape, focal_px)
    if shape == "cube":
        fitted, lead = fit_blocks(image, subjects, usual)
        blocks = dict(enumerate(fitted))
    elif shape == "auto":
        blocks, lead = find_blocks(image, subjects, usual)
    if not blocks:
        certainties, outlines = [each.certainty for each in masks], regions
        gap = usual_gap(regions, certainties, boxes_xyxy)
        if gap > TIGHT:  # or the prompts show that the objects reach as far as their masks
            outlines = [_core(*each, image.shape) for each in zip(regions, masks, boxes_xyxy, strict=True)]
        quads = list(box_to_quad(fit_rectangles(image, outlines, certainties, boxes_xyxy, gap, enclosing=enclosing)))
    else:
        blocks = dict(zip(blocks, with_chamfers(image, list(blocks.values())), strict=True))
        perspective = next(iter(blocks.values())).perspective
        quads = [blocks[i].quad if i in blocks else fit_top(image, each, perspective) for i, each in enumerate(regions)]
    quads = [quad if found[i] or i in blocks else regions[i].hull for i, quad in enumerate(quads)]
    return [Fit(prompts[i], masks[i], found[i], quads[i], blocks.get(i), lead) for i in range(len(prompts))]


def _size_px(xyxy: Floats) -> Floats:
    return xyxy[2:] - xyxy[:2]


def region_of(mask: Mask, prompt_xyxy: Floats | None, image_shape: tuple[int, ...]) -> Region | None:
    """The mask within its prompt. Large parts are all kept, since a cable or a branch may split an object."""
    within = mask.logits.xyxy_px if prompt_xyxy is None else grow(prompt_xyxy, _PROMPT_MARGIN)
    cell_px = np.sqrt(np.maximum(_size_px(within), 1).prod()) / _MASK_CELLS
    return denoise(
        mask.binary(image_shape, cell_px, within), opening_cells=_OPENING_CELLS, least_share=_LEAST_PIECE_SHARE
    )


def _core(region: Region, mask: Mask, prompt_xyxy: Floats | None, image_shape: tuple[int, ...]) -> Region:
    core = region_of(mask.core(), prompt_xyxy, image_shape)
    return core if core and core.area_px > _LEAST_CORE * region.area_px else region


def _whole_prompt(prompt: Prompt, image: Rgb) -> Region:
    xyxy = prompt.visible_box(image.shape)
    if xyxy is None:
        xyxy = clip_to_image(envelope(prompt.inside) + np.array([-4, -4, 4, 4]), image.shape)
    return Region(Raster(np.ones((8, 8), np.uint8), xyxy), xyxy_to_quad(xyxy))
