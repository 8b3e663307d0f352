"""The best explanation, as prisms, of what some key views show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.localisation import LEAST_FIT, Localiser
from woodencube.cs_sam.multiview.find.pairs import lobes_of, twins_in
from woodencube.cs_sam.multiview.find.raised import Raised, TableMap
from woodencube.cs_sam.multiview.find.seams import pieces_of
from woodencube.cs_sam.multiview.find.selection import LEAST_QUALITY, alike, is_final, is_sure, kinds_of, select
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette
from woodencube.cs_sam.multiview.find.templates import matches
from woodencube.cs_sam.multiview.fit.fitting import CLOSE_WINDOW, fitted, scored
from woodencube.cs_sam.multiview.fit.hypotheses import (
    best_of,
    lifted,
    prisms_from,
    seen_singly,
    selection_score,
    snapped,
)
from woodencube.cs_sam.multiview.fit.outlines import prisms_of
from woodencube.cs_sam.multiview.fit.snapping import views_of
from woodencube.cs_sam.multiview.fit.sweep import likely_heights
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism, level_of

LEAST_HEIGHT_MM = 1.0  # anything lower is a mark on the table
CRISP = 0.7  # of a silhouette: its edges may yet show that it is a thin part, and not flat
_WIDE_WINDOW = 2.5  # steps, within which an edge is first looked for
_PROMISING = 0.42  # a quality that is worth a closer fit
_SAME_PRISM = 0.03  # of its area
_SAME_OUTLINE, _COVERED = 0.85, 0.7  # of a silhouette
_STATED_SIDES, _STATED_HEIGHT = 0.18, 0.15  # of an edge
_BY_EDGE_ERROR = (0.65, 1.0), (1, 2)  # heights are less sure in views that agree less well
_PIECE = 0.58  # the median quality that the pieces of a split prism must have
_ROUGH_PX, _ROOMY_PX = 3.0, 70  # the error of an outline from texture, and the least top that is searched for others
_WEAK_QUALITY, _WEAK_EDGE_SHARE = 0.33, 0.8  # a quality, and a share of the edge score of the others of its kind
_CLEARLY_WORSE = 0.12  # of quality, that a prism may lose by taking the shape of its kind
_BEYOND_DOUBT = 0.72  # the quality from which on a match keeps later ones off its place
_MOST_CHOICES = 5  # rounds of selecting and adjusting
_MOST_FAILURES = 5  # matches in a row that come to nothing
_PEER_MARGIN = 0.35  # of a shape's width: no other's centre can lie this near a sure one
_MOST_TAKEN = 0.15  # of a match, that may lie on sure ones, since neighbours touch
_BARELY = 0.05  # of quality: a match that passes by less may be a part that moved
_USUAL_PIECES = 0.5  # the share of the pieces that must be like another prism
_LARGER_THAN_A_PIECE = 1.3  # times a piece's area: a reserve that covers more would join the pieces again
_LEAST_OUTLINED = 0.55  # of a prism's silhouette, since SAM may outline its top alone
_CLEARLY_BETTER = 0.05  # of the selection score, for a candidate to be fitted beside its double
_UNDERRATED = 4  # times the height of a fit
_SAME_CENTRE = 0.05  # of its radius: a quick test before the outlines are compared


class Reconstruction:
    """``prisms`` are those chosen so far, within ``region``. The ``rim`` is seen well by too few views to search it."""

    def __init__(
        self,
        rig: Rig,
        images: Sequence[PosedImage],
        region: shapely.Geometry,
        rim: shapely.Geometry,
        edge_mm: float | None,
        table: Landmarks | None,
    ) -> None:
        self.rig, self.images, self.region, self.edge_mm = rig, images, region, edge_mm
        self.rim, self.table, self._slack = rim, table, int(not table)
        self.prisms: list[Prism] = []
        self.reserve: list[Prism] = []
        """Those that were passed over."""
        self.flat: list[Prism] = []
        self.weak_candidates: list[Prism] = []
        """Those of a known kind that too few views show."""
        self.tops_mm: dict[Silhouette, list[float]] = {}
        """The likely heights of each silhouette that was proposed."""
        self._candidates: list[Prism] = []
        self._heights = HeightMap([])
        self._table_map = TableMap(images, region) if table and not region.is_empty else None
        rig.on_grain = bool(self._table_map and self._table_map.textured)
        rig.place_images()

    @property
    def sure(self) -> list[Prism]:
        return [each for each in self.prisms if is_sure(each)]

    @property
    def final(self) -> list[Prism]:
        return [each for each in self.prisms if is_final(each)]

    @property
    def least_height_mm(self) -> float:
        return LEAST_HEIGHT_MM * float(np.interp(self.rig.edge_error_px, *_BY_EDGE_ERROR))

    def propose(self, silhouettes: Sequence[Silhouette], hints_mm: dict[Silhouette, float] | None = None) -> None:
        """``hints_mm`` has the heights that are known from elsewhere."""
        hints_mm = hints_mm or {}
        known_mm = [kind[0].top_mm for kind in kinds_of(self.prisms) if len(kind) > 1][:2]
        known_mm += [self.edge_mm] if self.edge_mm else []
        silhouettes = [each for each in silhouettes if each.image in self.images]
        for each in sorted(silhouettes, key=lambda each: -each.quality - (each in hints_mm)):
            self.tops_mm.setdefault(each, [])
            if outlined_by(each, [one for one in self.prisms + self._candidates + self.flat if is_final(one)]):
                continue
            tops_mm = likely_heights(each.image, each.polygon, self.images)
            tops_mm = [hints_mm[each], *tops_mm] if each in hints_mm else tops_mm
            self.tops_mm[each] = tops_mm
            place_mm = each.image.back_project(each.centre_px, max([0, *tops_mm][:2]))
            if not shapely.contains_xy(self.region, *place_mm):
                continue
            flat = tops_mm and max(tops_mm) < LEAST_HEIGHT_MM
            if each.cut or (flat and each.quality < CRISP):
                continue
            for prism in self.fits_of(each, [LEAST_HEIGHT_MM] if flat else [z for z in tops_mm if z > -1] + known_mm):
                self.add_candidate(prism)

    def fits_of(self, silhouette: Silhouette, tops_mm: Sequence[float]) -> list[Prism]:
        """At the best of these heights, the best first."""
        return prisms_from(silhouette, tops_mm, self.images, self._heights, self._slack)

    def propose_raised(self) -> None:
        """Also what stands on parts with a grain, which SAM takes for one with them if it is of the same wood."""
        found = self.raised()
        for prism in (each for each in self.sure if not each.edge_mm and self.rig.on_grain):
            if prism.box[2:4].min() > _ROOMY_PX * (views := views_of(prism, self.images))[0].pixel_mm(prism.centre_mm):
                higher = [each for each in self.prisms if each.base_mm > prism.base_mm]
                found += TableMap(views, prism.polygon, prism.top_mm).unexplained(higher)
        for each in found:
            drawn = prisms_of(
                each.outline, _ROUGH_PX * float(each.seen_in.position_mm[2]) / each.seen_in.focal_px, each.top_mm
            )
            for prism in best_of(
                [replace(one, base_mm=each.base_mm) for one in drawn], self.images, self._heights, self._slack
            ):
                self.add_candidate(prism)

    def propose_flat(self) -> None:
        """Again, since the table's height is better known now."""
        self._candidates, self.flat = self._candidates + self.flat, []

    def raised(self) -> list[Raised]:
        """What stands on a table that has a texture, and is no prism."""
        return self._table_map.unexplained(self.prisms) if self._table_map else []

    def hidden_places(self) -> list[shapely.Geometry]:
        """Where such a table does not show, and no prism is in the way."""
        places = self._table_map.covered(self.prisms) if self._table_map else []
        return [shapely.multipoints(each).convex_hull for each in places]

    def covered(self, known: Sequence[Prism]) -> bool:
        """Whether such a table is hidden anywhere by something other than a final prism."""
        return bool(self._table_map and self._table_map.covered([*known, *self.final]))

    def add_candidate(self, prism: Prism) -> None:
        if prism.quality > _PROMISING and (prism.rigid or shapely.contains_xy(self.region, *prism.box[:2])):
            self._candidates.append(prism)
            if cube := self._as_stated(prism):
                self._candidates.append(cube)

    def attempt(self, prism: Prism) -> Prism:
        """Snap one that is roughly right, and add it to the candidates."""
        self.add_candidate(found := snapped(prism, self.images, self._heights, self._slack))
        return found

    def match(self, shape: Prism, top_mm: float, region: shapely.Geometry, besides: Sequence[Prism] = ()) -> None:
        """Propose more of a shape, at one height. None lies on a sure one, or on one of ``besides``."""
        shape = replace(shape, confirmations=0)
        sure = [*besides, *self.sure, *(each for each in self._candidates if is_sure(each) and each.edge_mm)]
        higher = [each for each in sure if each.top_mm > top_mm + shape.height_mm / 2]
        # A larger prism may turn out to be several of these, and a smaller one a mark on one of them.
        peers = [each for each in sure if abs(each.top_mm - top_mm) < shape.height_mm / 2]
        peers = [each for each, same in zip(peers, alike([shape, *peers])[0, 1:], strict=True) if same]
        taken, failures = shapely.union_all([each.polygon for each in peers]), 0
        free = region - taken.buffer(_PEER_MARGIN * shape.box[2:4].min())
        if free.is_empty:
            return
        for found in matches(shape, top_mm, free, self.images, higher):
            if failures >= _MOST_FAILURES:
                break
            if (found.polygon & taken).area < _MOST_TAKEN * shape.area_mm2:
                prism = self.attempt(found)
                if self.rig.on_grain and not failures and _PROMISING < prism.quality < LEAST_QUALITY + _BARELY:
                    self.add_candidate(prism := self.at_majority_place(prism))
                taken = taken | prism.polygon if prism.quality > _BEYOND_DOUBT else taken
                failures = failures + 1 if prism.quality < LEAST_QUALITY else 0
                on_the_rim = (
                    prism.quality > _WEAK_QUALITY
                    and shape.edge_score
                    and not prism.base_mm
                    and not shapely.contains_xy(self.region, *prism.box[:2])
                )
                if on_the_rim and self.rescored(prism).edge_score > _WEAK_EDGE_SHARE * shape.edge_score:
                    self.weak_candidates.append(prism)

    def settle(self) -> bool:
        """Choose among all that has been proposed, and adjust the views to the choice. Says whether that changed."""
        if not self._candidates:
            return False
        candidates, self._candidates = _distinct(self._candidates, self.prisms), []
        candidates = fitted(self.rig, candidates, self.images, self._heights, [_WIDE_WINDOW], "nothing")
        candidates = self._standing([self.rescored(each) for each in candidates])
        waiting, stale, changed = self.reserve + candidates, {id(each.corners) for each in self.reserve}, False
        for _ in range(_MOST_CHOICES):
            chosen = select(self.prisms + waiting)
            taken, earlier = ({id(each.corners) for each in some} for some in (chosen, self.prisms))
            if taken <= earlier:
                break
            if old := [each for each in waiting if id(each.corners) in taken & stale]:  # the views have moved since
                again = [self.refitted(each) for each in old]
                waiting = [each for each in waiting if each not in old] + again
                continue
            waiting = [each for each in self.prisms + waiting if id(each.corners) not in taken]
            self.prisms, changed = [*chosen], True
            self._adjust()
            if len(self.prisms) == len(chosen):
                break
            stale = {id(each.corners) for each in waiting}
        self.reserve = [each for each in waiting if each.quality > _PROMISING]
        return changed

    def admit(self, images: Sequence[PosedImage]) -> None:
        """Keep to those of these views that fit the prisms."""
        if not self.prisms or (self.table and len(images) == len(self.images)):
            return
        observations = Localiser(self.rig, self.prisms).place(images, fresh=False)
        tied = self.images if self.table else []
        fitting = [
            one
            for one, observation in zip(images, observations, strict=True)
            if one in tied or (observation.edge_scores and observation.fit > LEAST_FIT)
        ]
        if len(fitting) > 1 and set(fitting) != set(self.images):
            self.images = fitting
            self._adjust()

    def split(self) -> None:
        """Part a prism at its seams, if the pieces show well and are like each other or like other parts.

        Parts that meet at a corner are parted there.
        """
        kept, known = [], [*self.sure, *([Prism.cube(self.edge_mm)] if self.edge_mm else [])]
        for whole in self.prisms:
            peers = (each for each in known if abs(each.height_mm / whole.height_mm - 1) < _STATED_HEIGHT)
            rough = [] if whole.edge_mm else pieces_of(whole, self.images, np.ravel([each.box[2:4] for each in peers]))
            pieces = [self.refitted(self._as_stated(each) or replace(each, rigid=True)) for each in rough]
            usual = pieces and (alike(pieces + self.prisms)[: len(pieces)].sum(axis=1) > 1).mean() > _USUAL_PIECES
            if not usual and (rough := lobes_of(whole) or twins_in(whole, self.reserve, self.prisms)):
                pieces, usual = [self.refitted(each) for each in rough], True
            if usual and np.median([each.quality for each in pieces]) > _PIECE:
                most_mm2 = _LARGER_THAN_A_PIECE * pieces[0].area_mm2
                self.reserve = [each for each in self.reserve if (each.polygon & whole.polygon).area < most_mm2]
                kept += pieces
            else:
                kept.append(whole)
        if len(kept) > len(self.prisms):
            self.prisms = kept
            self._adjust()

    def at_majority_place(self, prism: Prism) -> Prism:
        """A part that moved is fitted between its places. This puts it at the one that most views show."""
        places = [prism, *seen_singly(prism, self.images, self._heights)]
        return max((self.rescored(each) for each in places), key=lambda each: each.edge_score)

    def rescored(self, prism: Prism) -> Prism:
        return scored(prism, self.images, self._heights)

    def refitted(self, prism: Prism) -> Prism:
        return scored(snapped(prism, self.images, self._heights, 0), self.images, self._heights)

    def reshape(self, shapes: dict[Prism, Prism]) -> None:
        """Give some prisms other shapes, unless the images clearly show those less well."""
        for old, new in shapes.items():
            found = max(self.refitted(new), self.rescored(new), key=lambda each: each.edge_score)
            if found.quality > old.quality - _CLEARLY_WORSE or found.edge_score > old.edge_score + _CLEARLY_WORSE / 2:
                self.prisms[self.prisms.index(old)] = found
        if shapes:
            self._adjust()

    def _adjust(self) -> None:
        self._heights = HeightMap(self.prisms)
        prisms = fitted(self.rig, self.prisms, self.images, self._heights, [CLOSE_WINDOW], "all", self.table)
        self.prisms = select(self._standing([self.rescored(each) for each in prisms]))

    def outlined(self) -> list[tuple[Silhouette, Prism]]:
        """The silhouettes that show one sure prism."""
        sure = self.sure
        return [(each, prism) for each in self.tops_mm if (prism := outlined_by(each, sure))]

    def underrated(self) -> list[Silhouette]:
        """The crisp ones that stand far higher than their fit. Walls of a part's own colour can pass for its top."""
        fits, least_mm = self.prisms + self.flat, _UNDERRATED * self.least_height_mm
        return [
            each
            for each, tops_mm in self.tops_mm.items()
            if each.quality > CRISP and not each.cut and min(tops_mm, default=0) > least_mm
            if (fit := outlined_by(each, fits)) and min(tops_mm) > _UNDERRATED * fit.top_mm
        ]

    def unexplained(self) -> list[Silhouette]:
        """Those that are not mostly covered by what was found."""
        left = []
        for image in dict.fromkeys(each.image for each in self.tops_mm):
            hulls = shapely.union_all([shapely.Polygon(each.silhouette_px(image)) for each in self.prisms + self.flat])
            own = (each for each in self.tops_mm if each.image is image)
            left += [each for each in own if (each.polygon & hulls).area < _COVERED * each.polygon.area]
        return left

    def _as_stated(self, prism: Prism) -> Prism | None:
        if not self.edge_mm or prism.edge_mm or np.abs(prism.box[2:4] / self.edge_mm - 1).max() > _STATED_SIDES:
            return None
        bases_mm = np.array([(level_of(prism.top_mm, self.edge_mm) - 1) * self.edge_mm, prism.base_mm])
        if not (fits := np.abs((prism.top_mm - bases_mm) / self.edge_mm - 1) < _STATED_HEIGHT).any():
            return None
        cube = replace(Prism.cube(self.edge_mm, *prism.box[[0, 1, 4]]), top_mm=prism.top_mm, base_mm=bases_mm[fits][0])
        cube = lifted(cube, cube.base_mm + self.edge_mm, self.images)
        return snapped(cube, self.images, self._heights, self._slack)

    def _standing(self, prisms: Sequence[Prism]) -> list[Prism]:
        least_mm = self.least_height_mm
        self.flat += [each for each in prisms if each.top_mm < least_mm and each.quality > LEAST_QUALITY]
        return [each for each in prisms if each.top_mm >= least_mm]


def outlined_by(silhouette: Silhouette, prisms: Sequence[Prism], least: float = _LEAST_OUTLINED) -> Prism | None:
    """The one of these of which it shows most, if it shows nothing else."""
    if not prisms:
        return None
    centres_px = silhouette.image.project(np.array([each.centre_mm for each in prisms]))
    for index in np.linalg.norm(centres_px - silhouette.centre_px, axis=1).argsort()[:2].tolist():
        hull = shapely.Polygon(prisms[index].silhouette_px(silhouette.image))
        shared = (hull & silhouette.polygon).area
        if shared > _SAME_OUTLINE * silhouette.polygon.area and shared > least * hull.area:
            return prisms[int(index)]
    return None


def _distinct(candidates: Sequence[Prism], known: Sequence[Prism]) -> list[Prism]:
    """The best of each set that are all but the same. None is the same as a known one, unless it is clearly better."""
    kept: list[Prism] = []
    for each in sorted(candidates, key=lambda each: -selection_score(each)):
        rivals = (
            one
            for one in (*kept, *known)
            if one.edge_mm == each.edge_mm and selection_score(one) > selection_score(each) - _CLEARLY_BETTER
        )
        near = (one for one in rivals if np.abs(one.centre_mm - each.centre_mm).max() < _SAME_CENTRE * each.radius_mm)
        if not any((one.polygon ^ each.polygon).area < _SAME_PRISM * each.area_mm2 for one in near):
            kept.append(each)
    return kept
