"""Located parts that must be left, because something lies on them or they lean."""

from woodencube.picking.layout import BOX_ERROR_MM, TOUCHING_MM, Layout, Obstacle, silhouette_of, top_on_ground
from woodencube.picking.locating import Located
from woodencube.picking.observation import LIKELY, Candidate, Observation
from woodencube.picking.refusals import Refusal, Why
from woodencube.picking.survey import Survey
from woodencube.picking.walls import leans

_MOST_MOTLEY = 0.12  # of a top, that may have another hue beyond what its class has
_MOST_MOTLEY_RIM = 0.025  # the same for the rim of a flat or plain part whose outline is broken
_FLAT = 0.3  # of a part's width. Whatever stands on a neighbour can jut out over one that is lower
_JUTTING, _MOST_MOTLEY_THERE = 0.02, 0.4  # the same for the part of a top that another detection's box covers
_UNBROKEN = 0.97  # the support of an outline that nothing crosses
_LEAN = 0.2  # of its height, by which a part that leans may reach beyond its top


def sign_of_cover(part: Located, own: Candidate, first: Observation, survey: Survey) -> str | None:
    """Of something on a part that may have no detection."""
    if _is_motley(part, own, first, survey):
        return "its top has two colours"
    flat = part.shape.height_mm < _FLAT * part.shape.sides_mm.min()
    plain = part.shape.motley_share + _MOST_MOTLEY < 0.5
    broken = part.support < (1 if plain else _UNBROKEN if flat else 0)
    if broken and survey.motley_rim_share(top_on_ground(first, part)) > _MOST_MOTLEY_RIM:
        return "something of another colour crosses its edge"
    if survey.parallax and survey.parallax.carries(top_on_ground(first, part), part.top_mm):
        return "two views show something higher"
    return None


def _is_motley(part: Located, own: Candidate, first: Observation, survey: Survey) -> bool:
    """Something thin that lies on a part, or that juts out over it, shows in no other way."""
    top, usual = top_on_ground(first, part), part.shape.motley_share
    if usual + _MOST_MOTLEY >= 0.5:
        return False
    others = (each.box for each in first.candidates if each is not own and each.placed and each.score >= LIKELY)
    over = (each for each in others if _JUTTING * top.area < (each & top).area < top.area / 2)
    return survey.motley_share(top) > usual + _MOST_MOTLEY or any(
        survey.motley_share(top, each) > usual + _MOST_MOTLEY_THERE for each in over
    )


def refuse_crossed(layout: Layout, survey: Survey) -> None:
    """What lies on a part and has its colour may show only where it sticks out, and breaks the part's outline."""
    strangers = [each for each in layout.obstacles if each.on_ground]
    for part in [each for each in layout.parts if each.support < _UNBROKEN]:
        top = top_on_ground(layout.observation, part)
        touching = (each for each in strangers if each.polygon.dwithin(top, TOUCHING_MM))
        if any(survey.has_colour_of(each.polygon, top) and each.top_mm > part.top_mm for each in touching):
            _refuse(layout, part, Why.COVERED, "something of its colour crosses its edge")


def refuse_overhung(layout: Layout) -> None:
    """A detection that may lie on a neighbour can jut out over whatever it seems to touch."""
    for part in list(layout.parts):
        top = top_on_ground(layout.observation, part)
        near = (e for e in layout.obstacles if e.raised_top and e.raised_top.dwithin(top, BOX_ERROR_MM))
        if any(each.top_mm > part.top_mm for each in near):
            _refuse(layout, part, Why.COVERED, "something may jut out over its edge")


def _refuse(layout: Layout, part: Located, why: Why, detail: str = "") -> None:
    layout.parts.remove(part)
    layout.refusals.append(Refusal(part.name, part.score, part.centre_mm, why, detail))
    layout.obstacles.append(Obstacle(part.footprint.buffer(_LEAN * part.top_mm), Why.NEIGHBOUR))


def refuse_leaning(layout: Layout, *, strict: bool) -> None:
    """Of the parts that no second view has shown to be level. With ``strict``, unconfirmed ones get no grasp anyway."""
    first = layout.observation
    if doubted := [each for each in layout.parts if not each.level and (each.confirmed or not strict)]:
        silhouettes = {part: silhouette_of(first, part) for part in layout.parts}
        things = [each.polygon for each in layout.obstacles if each.why == Why.UNKNOWN]
        things += [first.rough_silhouette(each) for each in first.candidates if each.placed and not each.is_grain]
        for part in doubted:
            others = [each for other, each in silhouettes.items() if other is not part]
            if leans(part, first, others + things):
                _refuse(layout, part, Why.LEANS)
