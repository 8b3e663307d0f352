"""Using what the parts of one kind share to find those that were missed, split or joined."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.reconstruction import Reconstruction
from woodencube.cs_sam.multiview.find.selection import is_sure, kinds_of
from woodencube.cs_sam.multiview.posed import inside_images, project_all
from woodencube.cs_sam.multiview.prisms import Prism

_MOST_LEVELS, _MOST_IN_A_BLOCK = 3, 60  # of a stack, and parts that stand flush and look like one
_SAME_SIDE, _SAME_TOP = 0.09, 0.18  # of a side, and of a height
_COMMON = 5  # members
_RIM_KINDS, _ROUNDS = 2, 3  # the commonest kinds that are looked for on the rim, and rounds of the search
_FAINT_KINDS, _FAINT_EDGES = 3, 0.4  # how many faint kinds are looked for everywhere, and their least edge score
_SAME_RIM_TOP_FACTOR = 1.2  # times the tolerance of a height, which few views tell less well
_FEW_VIEWS = 0.5  # the share of the key views that hold a top whole, up to which it is seen by few
_PIECE_AREA = 0.85  # of the common kind's area; what is smaller may be a piece of one
_LEAST_TILES = 1.5  # between one piece and two
_SEVERAL_AREA = 1.7  # times a shape's area: room for two, less the error of the outline
_SEARCH_MARGIN = 0.3  # of a shape's radius, round a rough outline
_LEAST_ROOM = 0.7  # of a shape's area; a smaller region is not searched
_LEAST_IN_ROOM = 0.3  # of a guess beside a member, that must lie on something unexplained
_WITH_WALLS = 1, 1.4, 2  # times a silhouette's height, which lies between those of the part's base and top
_SAME_GUESS_MM = 1.5  # guesses that are closer would snap to the same fit
_MOST_TAKEN = 0.15  # of a guess, that may lie on sure members, since neighbours touch


class SearchArea(NamedTuple):
    """Something that may not be what it seems. ``peers`` is the size of its kind, if it is a sure prism."""

    outline: shapely.Geometry
    top_mm: float
    peers: int
    prism: Prism | None


def find_more(reconstruction: Reconstruction) -> None:
    """Look for each kind wherever something of its height is unexplained, or may be several of it or a piece of it.

    The commonest are also looked for on the rim, where too few views see the table for new shapes to be fitted, and the
    first of them everywhere. So are those that show faintly, since their other members are easily missed.
    """
    tried: list[Prism] = []
    for round_ in range(_ROUNDS):
        kinds = kinds_of(reconstruction.prisms)
        peers = {each: len(kind) * is_sure(each) for kind in kinds for each in kind}
        loose = [SearchArea(each.polygon, each.top_mm, count, each) for each, count in peers.items()]
        loose += (
            [SearchArea(each.outline, each.top_mm, 0, None) for each in reconstruction.raised()] if not round_ else []
        )
        for each in reconstruction.unexplained():
            loose += [SearchArea(each.hull_at(top_mm), top_mm, 0, None) for top_mm in reconstruction.tops_mm[each]]
        for each in reconstruction.underrated():
            top_mm = reconstruction.tops_mm[each][0]
            loose += [SearchArea(each.hull_at(top_mm), top_mm * times, 0, None) for times in _WITH_WALLS]
        for rank, kind in enumerate(kinds):
            if (is_sure(kind[0]) or kind[0].edge_mm) and not any(_tiles(each[0], kind[0]) for each in kinds[:rank]):
                for level in range(_MOST_LEVELS):
                    _propose(reconstruction, kind, level, loose, tried, searching=not round_)
                if not round_ and rank < _RIM_KINDS and (len(kind) > 1 or kind[0].edge_mm):
                    reconstruction.match(
                        kind[0],
                        kind[0].height_mm,
                        reconstruction.rim | reconstruction.region if not rank else reconstruction.rim,
                    )
        if not round_:
            _propose_faint(reconstruction, kinds)
        if not reconstruction.settle():
            return


def set_pieces_aside(reconstruction: Reconstruction) -> None:
    """Where few views see a part, the edge of a groove can pass for one of its own.

    What stands there alone or as a pair, has the height of a common kind, and is smaller or shows faintly, is reported
    rather than labelled.
    """
    kinds = kinds_of(reconstruction.prisms)
    if not kinds or len(common := kinds[0]) < _COMMON:
        return
    for each in (each for kind in kinds if len(kind) <= 2 and not kind[0].edge_mm for each in kind):
        whole = inside_images(reconstruction.images, project_all(reconstruction.images, each.at(each.top_mm))).all(
            axis=1
        )
        level = abs(each.top_mm / common[0].top_mm - 1) < _SAME_RIM_TOP_FACTOR * _SAME_TOP
        suspect = each.area_mm2 < _PIECE_AREA * common[0].area_mm2 or not is_sure(each)
        if level and whole.mean() <= _FEW_VIEWS and suspect:
            reconstruction.prisms.remove(each)
            reconstruction.weak_candidates.append(each)


def _propose_faint(reconstruction: Reconstruction, kinds: Sequence[Sequence[Prism]]) -> None:
    """Not on their own members, where each would confirm itself."""
    faint = [e for e in kinds if not (is_sure(e[0]) or e[0].edge_mm) and e[0].edge_score > _FAINT_EDGES]
    for kind in faint[:_FAINT_KINDS]:
        reconstruction.match(kind[0], kind[0].height_mm, reconstruction.region | reconstruction.rim, besides=kind)


def _tiles(piece: Prism, whole: Prism) -> bool:
    """Whether a prism may be several of a commoner kind that stand flush. Then it is no shape to look for."""
    counts = np.sort(whole.box[2:4]) / np.sort(piece.box[2:4])
    same = np.abs(np.append(counts / np.rint(counts).clip(1), whole.height_mm / piece.height_mm) - 1) < _SAME_SIDE
    return bool(same.all() and counts.prod() > _LEAST_TILES)


def _propose(
    reconstruction: Reconstruction,
    kind: Sequence[Prism],
    level: int,
    loose: Sequence[SearchArea],
    tried: list[Prism],
    *,
    searching: bool,
) -> None:
    height_mm = kind[0].height_mm
    shape = replace(kind[0], base_mm=level * height_mm, top_mm=(level + 1) * height_mm, rigid=True, confirmations=0)
    open_ = [
        each
        for each in loose
        if abs(each.top_mm - shape.top_mm) < 1 + _SAME_TOP * height_mm
        and (size := each.outline.area / shape.area_mm2) < _MOST_IN_A_BLOCK
        and (each.peers < len(kind) or size > _SEVERAL_AREA)
        and not (each.prism in kind and each.peers)
    ]
    if not open_:
        return
    room = shapely.union_all([each.outline for each in open_]) & reconstruction.region
    if searching:
        # The shape of a single part is not worth a search in every larger one.
        wanted = [each.outline for each in open_ if len(kind) > 1 or shape.edge_mm or not each.peers]
        for piece in shapely.get_parts(
            (shapely.union_all(wanted) & reconstruction.region).buffer(_SEARCH_MARGIN * shape.radius_mm)
        ):
            if piece.area > _LEAST_ROOM * shape.area_mm2:
                reconstruction.match(shape, shape.top_mm, piece)
    if len(shape.corners) == 4:
        guesses = [one for each in open_ if each.prism for one in _flush_with(each.prism, shape)]
        guesses += [
            one
            for each in kind
            for one in _beside(each, shape)
            if (one.polygon & room).area > _LEAST_IN_ROOM * shape.area_mm2
        ]
        taken = shapely.union_all(
            [each.polygon for each in kind if is_sure(each) and abs(each.top_mm - shape.top_mm) < height_mm / 2]
        )
        for guess in guesses:
            new = all(
                np.abs(np.append(one.centre_mm - guess.centre_mm, one.radius_mm - guess.radius_mm)).max()
                > _SAME_GUESS_MM
                for one in tried
            )
            if new and (guess.polygon & taken).area < _MOST_TAKEN * shape.area_mm2:
                tried.append(guess)
                reconstruction.attempt(guess)


def _flush_with(other: Prism, shape: Prism) -> Iterator[Prism]:
    """An oblong shape in each corner of another prism that is as wide. A stated cube also round a small one."""
    cos, sin = np.cos(other.box[4]), np.sin(other.box[4])
    for quarter, x, y in product((0, 1), (-1, 1), (-1, 1)):
        sizes_mm = shape.box[[2 + quarter, 3 - quarter]]
        same = np.abs(other.box[2:4] / sizes_mm - 1) < _SAME_SIDE
        own_mm = (other.box[2:4] - sizes_mm) / 2 * (x, y) * ~same
        if same.any() or (shape.edge_mm and other.box[2:4].max() < shape.edge_mm / 2):
            shift_mm = other.box[:2] + own_mm @ [[cos, sin], [-sin, cos]] - shape.box[:2]
            yield shape.moved(shift_mm, other.box[4] + quarter * np.pi / 2 - shape.box[4])


def _beside(member: Prism, shape: Prism) -> list[Prism]:
    """Copies that stand flush against each side of a member, if that is at the shape's height."""
    if abs(member.top_mm - shape.top_mm) > shape.height_mm / 2 or len(member.corners) > 4:
        return []
    reaches_mm = ((member.middles - member.box[:2]) * member.normals).sum(axis=1, keepdims=True) + member.chamfer_mm
    return [replace(member.moved(each), rigid=True, confirmations=0) for each in 2 * reaches_mm * member.normals]
