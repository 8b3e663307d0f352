"""Measuring each part's appearance: the colour of its top, and what is cut into it or printed on it."""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.multiview.group.relief import Relief, relief_of, residual_shifts, textures_of
from woodencube.cs_sam.multiview.group.top_faces import TopFace, top_faces
from woodencube.dataset.classes.appearance import CELLS, HOLE, PRINT, Appearance
from woodencube.dataset.classes.colours import LOG_OFFSET, Colour
from woodencube.dataset.scenes.solutions import Part
from woodencube.geometry.arrays import Bools, Floats, Rgb
from woodencube.geometry.camera import View

_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + LOG_OFFSET)
_RIM_MM, _RIM = 1.5, 0.03  # and of the side: the outline's error, and chamfers and worn edges
# Each pair is a contrast in log levels: up to the first there is surely nothing, and from the second surely something.
_DARK_HOLE = (0.3, 0.65)  # beyond a shadow
_DIM_HOLE = (0.05, 0.25)
_PRINT_ON_WOOD = (0.35, 0.95)  # knots and streaks reach 0.6
_PRINT = (0.15, 0.45)
_SHADOW = 0.3  # in log levels: half the light
_FLOORLESS = (0, 2 / 3)  # the same limits for ``Relief.unmatched``
_LEAST_HOLE, _LEAST_FLOORLESS_HOLE = 0.06, 0.14  # of the face's side; narrower ones are specks, or a groove's wall
_MAYBE = -0.5  # evidence above this does not rule a thing out
_LEAST_KNOWN = 0.5  # of a cell; with less, its evidence fades


def appearances(parts: Sequence[Part], shots: Sequence[tuple[Rgb, View]]) -> list[list[int]]:
    """For ``Part.appearance``, from views in the workplane's frame. It is empty for a part that no view shows."""
    if not shots:
        return [[] for _ in parts]
    tables = np.log([np.median(image[::16, ::16].reshape(-1, 3), axis=0) + LOG_OFFSET for image, _ in shots])
    return [_appearance_of(face, tables).encode() if face else [] for face in top_faces(parts, shots)]


def _appearance_of(face: TopFace, tables: Floats) -> Appearance:
    """``tables`` has the usual log colour of each of the scene's shots."""
    textures = textures_of(face, [_log(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) for image in face.images])
    shifts = residual_shifts(face, textures)
    core = _core(face)
    # The face's own edge is far stronger than grain, and would decide the depth of all that is near it.
    relief = relief_of(face, [texture * core for texture in textures], shifts)
    core = core[face.box]
    colours, contrast, seen = _colours(face, core)
    table = np.median(tables, axis=0)
    colour_rgb, gloss = _without_glare(colours - (tables[face.shots] - table).mean(axis=1, keepdims=True))

    limits = _PRINT_ON_WOOD if Colour.of(colour_rgb).is_wood else _PRINT
    printed = _between(np.abs(contrast).max(axis=2), limits)
    if face.overshadowed:
        printed = _without_shadows(printed, contrast, core & seen, limits)
    maps = np.array([_cells(each.clip(-1, 1), core & seen) for each in (relief.cut, _hole(relief, contrast), printed)])
    # How dark a hole is depends on the light, so there it says nothing that the face has no print.
    maps[PRINT] = np.where(cv2.dilate(maps[HOLE], np.ones((3, 3))) > _MAYBE, maps[PRINT].clip(0), maps[PRINT])
    return Appearance(colour_rgb, np.exp(table) - LOG_OFFSET, gloss, float(relief.covered[core].mean()), maps)


def _hole(relief: Relief, contrast: Floats) -> Floats:
    """A hole is dark, or its floor is deep, or it is somewhat dark and has no floor that the views agree on."""
    darkness = np.asarray(cv2.blur(-contrast.mean(axis=2), (5, 5)), np.float32)
    floorless = np.minimum(_between(relief.unmatched, _FLOORLESS), _between(darkness, _DIM_HOLE))
    hole = np.maximum(_between(darkness, _DARK_HOLE), _between(relief.deep, (0, 1)))
    widened = cv2.dilate(_opened(hole, _LEAST_HOLE), _disc(hole, _LEAST_HOLE))
    return np.maximum(widened, _opened(floorless, _LEAST_FLOORLESS_HOLE))


def _without_shadows(printed: Floats, contrast: Floats, known: Bools, limits: tuple[float, float]) -> Floats:
    """Print becomes unknown where it may be a neighbour's shadow: grey, faint enough, and reaching in from the rim."""
    _, patches = cv2.connectedComponents(np.pad((printed > 0) | ~known, 1, constant_values=True).astype(np.uint8))
    unshaded = contrast - contrast.mean(axis=2, keepdims=True).clip(-_SHADOW, _SHADOW)
    most = _between(np.abs(unshaded).max(axis=2), limits).clip(0)
    return np.where(patches[1:-1, 1:-1] == patches[0, 0], np.minimum(printed, most), printed)


def _without_glare(colours: Floats) -> tuple[Floats, float]:
    """A face's colour and its gloss, from its log colour in each view at one exposure.

    Glare only adds light, so the half of the views in which the face is darkest are believed.
    """
    darker = colours[colours.mean(axis=1).argsort()[: len(colours) // 2 + 1]]
    return (np.exp(np.median(darker, axis=0)) - LOG_OFFSET).clip(0), float(darker.mean(axis=1).std())


def _log(image: cv2.typing.MatLike) -> Floats:
    return np.asarray(cv2.LUT(image, _LOG_LEVELS), np.float32)


def _core(face: TopFace) -> Bools:
    """The texels that are well inside the outline."""
    texel_mm = float(face.texel_mm.mean())
    depths = cv2.distanceTransform(face.inside.astype(np.uint8), cv2.DIST_L2, 3)
    rim = _RIM_MM / texel_mm + _RIM * np.sqrt(depths[face.box].size)
    return np.asarray(depths >= min(rim, depths.max() / 2))


def _colours(face: TopFace, core: Bools) -> tuple[Floats, Floats, Bools]:
    """The face's usual log colour in each view, each texel's contrast with that, and whether any view shows the texel.

    Medians over the views leave out highlights, which move with the camera.
    """
    colours, contrasts = [], []
    for image, seen in zip(face.images, face.seen, strict=True):
        levels, shown = _log(image[face.box]), seen[face.box]
        texels = levels[core & shown if (core & shown).any() else shown][::3]
        order = texels.sum(axis=1).argsort()
        colours.append(texels[order[len(order) // 3 : len(order) - len(order) // 3]].mean(axis=0))
        contrasts.append(levels - colours[-1])
        contrasts[-1][~shown] = np.inf
    counts = np.sum([seen[face.box] for seen in face.seen], axis=0)
    # Sorting by exchanges of whole maps is several times as fast as np.nanmedian.
    for end in range(len(contrasts) - 1, 0, -1):
        for i in range(end):
            contrasts[i : i + 2] = np.minimum(*contrasts[i : i + 2]), np.maximum(*contrasts[i : i + 2])
    median = np.zeros_like(contrasts[0])
    for count in np.unique(counts[counts > 0]):
        np.copyto(median, (contrasts[(count - 1) // 2] + contrasts[count // 2]) / 2, where=(counts == count)[..., None])
    return np.array(colours), median, counts > 0


def _disc(values: Floats, share: float) -> cv2.typing.MatLike:
    side = 2 * round(share * np.sqrt(values.size) / 2) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _opened(values: Floats, share: float) -> Floats:
    """Without the peaks that are narrower than this share of the face's side."""
    return np.asarray(cv2.morphologyEx(values, cv2.MORPH_OPEN, _disc(values, share)), np.float32)


def _between(values: Floats, limits: tuple[float, float]) -> Floats:
    """Evidence from -1 at the first limit to 1 at the second."""
    return (2 * (values - limits[0]) / (limits[1] - limits[0]) - 1).clip(-1, 1)


def _cells(evidence: Floats, known: Bools) -> Floats:
    """The mean in each cell. It fades to 0 where less than half of the cell is known."""
    total, share = (
        cv2.resize(each.astype(np.float32), (CELLS, CELLS), interpolation=cv2.INTER_AREA)
        for each in (evidence * known, known)
    )
    return np.asarray(total / np.maximum(share, _LEAST_KNOWN), np.float32)
