"""From a layout to grasps: each free of everything but the parts that are picked before it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import shapely

from woodencube.capture.pick_config import ClassGrasp, Gripper
from woodencube.detection.known_parts import Shape
from woodencube.detection.runtime.detections import SURE
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions
from woodencube.geometry.poses import Pose, Xyzabc
from woodencube.picking.grips import fingers_of, grips_of, with_opening
from woodencube.picking.ground import TALLEST
from woodencube.picking.laying_out import lay_out
from woodencube.picking.layout import Layout
from woodencube.picking.locating import Located
from woodencube.picking.observation import LIKELY, Candidate, Observation
from woodencube.picking.reach import Reach
from woodencube.picking.refusals import Refusal, Why

_OVER_MM = 1.0  # what is this far below the gripper is passed over
_BORDER_MM = 3.0  # a detector does not see a part of which less is in the image
_COVERING_MM2 = 25  # less overlap between a part and a higher one is an error of their outlines


@dataclass(frozen=True, eq=False)
class Grasp:
    """``pose`` has the tool point at the height of the part's top, in the base frame.

    ``after`` lists the earlier grasps that have to be made first.
    """

    name: str
    score: float
    pose: Xyzabc
    width_mm: float
    """Of the part between the fingers, or 0 for a suction cup."""
    depth_mm: float
    """How much further down the fingertips go."""
    centre_mm: tuple[float, float, float]
    """The middle of the least rectangle round the part's top, in the base frame."""
    heading_deg: float | None = None
    """Which way the part faces, from the base's X towards its Y, if its class has a heading."""
    after: tuple[int, ...] = ()


@dataclass(eq=False)
class Plan:
    grasps: list[Grasp] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Option:
    """One grip of a part, with the located parts that are in its way. Reach is slow to check, so that is put off."""

    turn_rad: float
    blockers: frozenset[Located]
    grasp: Callable[[], Grasp]
    check_reach: Callable[[], str | None]

    @cached_property
    def fault(self) -> str | None:
        return self.check_reach()


@dataclass(eq=False)
class Planner:
    """Without ``reach``, the tool is the flange and nothing is known of the arm. ``strict`` asks for two views."""

    shapes: Mapping[str, Shape]
    gripper: Gripper = field(default_factory=Gripper)
    own_grasps: Mapping[str, ClassGrasp] = field(default_factory=dict)
    reach: Reach | None = None
    least_score: float | None = None
    strict: bool = False
    run_threshold: float = SURE

    def __post_init__(self) -> None:
        self.gripper = with_opening(self.gripper, self.shapes.values())

    @property
    def threshold(self) -> float:
        """Unless it is stated, a part whose outline, size and height two views must prove needs less of a score."""
        return (LIKELY if self.strict else self.run_threshold) if self.least_score is None else self.least_score

    def plan(self, first: Observation, second: Observation | None = None, only: Candidate | None = None) -> Plan:
        """For all the parts, or more quickly for ``only`` one detection."""
        layout = lay_out(first, second, self.shapes.values(), strict=self.strict, only=only)
        plan, options = Plan(refusals=[each for each in layout.refusals if each.score >= self.threshold]), {}
        for part in layout.parts:
            if part.score >= self.threshold:
                found = self._options(part, layout)
                if isinstance(found, Why):
                    plan.refusals.append(Refusal(part.name, part.score, part.centre_mm, found))
                else:
                    options[part] = found
        self._order(options, plan)
        return plan

    def _order(self, options: dict[Located, list[_Option]], plan: Plan) -> None:
        """In rounds. First come all that are free as they stand, and of those the ones that are most in the way."""
        picked: list[Located] = []
        while options:
            gone = set(picked)
            free = {
                part: next((e for e in each if e.blockers <= gone and not e.fault), None)
                for part, each in options.items()
            }
            waiting = [option for part, each in options.items() if not free[part] for option in each]
            ready = [(part, option) for part, option in free.items() if option]
            if not ready:
                break
            ready.sort(key=lambda e: (-sum(e[0] in each.blockers for each in waiting), -e[0].top_mm, -e[0].score))
            for part, option in ready:
                after = tuple(sorted(picked.index(each) for each in option.blockers))
                plan.grasps.append(replace(option.grasp(), after=after))
                picked.append(part)
                del options[part]
        for part, each in options.items():
            why = (Why.REACH, each[0].fault or "") if all(e.fault for e in each) else (Why.NEIGHBOUR, "")
            plan.refusals.append(Refusal(part.name, part.score, part.centre_mm, *why))

    def _options(self, part: Located, layout: Layout) -> list[_Option] | Why:
        """The grips that nothing but located parts is in the way of, by how little the tool has to turn."""
        why, viewpoint = Why.NO_GRIP, layout.observation.viewpoint
        if self.strict and not part.confirmed:
            return Why.UNCONFIRMED
        if self._covered(part, layout):
            return Why.COVERED
        base_T_table = viewpoint.base_T_table
        table_T_tool = np.linalg.inv(base_T_table) @ viewpoint.base_T_flange
        table_T_tool = table_T_tool @ self.reach.flange_T_tool if self.reach else table_T_tool
        heading_rad, found = np.arctan2(table_T_tool[1, 0], table_T_tool[0, 0]), []
        for grip in grips_of(part.shape, self.gripper, self.own_grasps.get(part.name)):
            point_mm, axis_rad = part.to_table(grip.point_mm), part.yaw_rad + grip.axis_rad
            blockers = self._blockers(part, point_mm, axis_rad, layout)
            if isinstance(blockers, Why):
                why = blockers
                continue
            for half_rad in (0, np.pi) if self.gripper.kind == "fingers" else (0,):
                turn_rad = (axis_rad + half_rad - heading_rad + np.pi) % (2 * np.pi) - np.pi
                base_T_tool = base_T_table @ _pointing_down(point_mm, part.top_mm, heading_rad + turn_rad)
                grasp = partial(self._grasp, part, point_mm, axis_rad, base_T_tool, base_T_table)
                table_z_mm = (base_T_table @ (*point_mm, 0, 1))[2]
                found.append(_Option(turn_rad, blockers, grasp, partial(self._fault, part, base_T_tool, table_z_mm)))
        return sorted(found, key=lambda each: abs(each.turn_rad)) or why

    def _fault(self, part: Located, base_T_tool: Pose, table_z_mm: float) -> str | None:
        depth_mm = depth_on(part.shape.height_mm, self.gripper)
        return self.reach.grasp_fault(base_T_tool, depth_mm, table_z_mm) if self.reach else None

    def _grasp(self, part: Located, point_mm: Floats, axis_rad: float, base_T_tool: Pose, base_T_table: Pose) -> Grasp:
        values = {axis: round(value, 3) + 0.0 for axis, value in Xyzabc.from_pose(base_T_tool)}
        values["C"] = 180 if values["C"] == -180 else values["C"]
        width_mm = 0.0
        if self.gripper.kind == "fingers":
            between = shapely.multipoints(fingers_of(self.gripper, point_mm, axis_rad).reshape(-1, 2)).convex_hull
            width_mm = float(np.ptp(shapely.get_coordinates(part.footprint & between) @ directions(axis_rad)))
        x, y, z, _ = (base_T_table @ (*part.centre_mm, part.top_mm, 1)).round(3).tolist()
        depth_mm = depth_on(part.shape.height_mm, self.gripper)
        grasp = Grasp(part.name, part.score, Xyzabc(**values), round(width_mm, 2), round(depth_mm, 2), (x, y, z))
        if part.heading_rad is None:
            return grasp
        ahead = base_T_table[:2, :2] @ directions(part.heading_rad)
        return replace(grasp, heading_deg=round(float(np.degrees(np.arctan2(*ahead[::-1]))), 2))

    @staticmethod
    def _covered(part: Located, layout: Layout) -> bool:
        """By a located part, or by a detection that has its middle on this part or may jut out over its rim."""
        undersides = [(each.footprint.buffer(_OVER_MM), each.base_mm + _OVER_MM) for each in layout.parts]
        undersides += [each.underside for each in layout.obstacles if each.underside]
        if any(base_mm > part.top_mm and each.intersects(part.footprint) for each, base_mm in undersides):
            return True
        others = [each.footprint for each in layout.parts if each is not part and each.top_mm >= part.top_mm]
        if (shapely.area(shapely.intersection(part.footprint.buffer(-1), others)) > _COVERING_MM2).any():
            return True
        upon = (e for e in layout.obstacles if not e.on_ground and part.footprint.contains(e.polygon.centroid))
        return any(each.top_mm > part.top_mm for each in upon)

    def _blockers(self, part: Located, point_mm: Floats, axis_rad: float, layout: Layout) -> frozenset[Located] | Why:
        """The located parts that are in the way, or else what other thing is."""
        gripper, observation = self.gripper, layout.observation
        tip_mm = part.top_mm - depth_on(part.shape.height_mm, self.gripper)
        if gripper.kind == "fingers":
            swept = shapely.multipoints(fingers_of(gripper, point_mm, axis_rad).reshape(-1, 2)).convex_hull
        else:
            swept = shapely.Point(point_mm).buffer(gripper.cup_mm / 2)
        body = shapely.Point(point_mm).buffer(gripper.body_mm / 2, quad_segs=4)
        body_mm = tip_mm + gripper.length_mm
        # The image shows an unknown thing wherever it shows the gripper's path, from the tips up to the part's top.
        corners_mm = [observation.on_ground(shapely.get_coordinates(swept), z_mm) for z_mm in (tip_mm, part.top_mm)]
        paths = shapely.multipoints(np.concatenate(corners_mm)).convex_hull
        if not observation.field.contains(paths.buffer(_BORDER_MM, quad_segs=1)):
            return Why.UNSEEN
        on_ground = paths, shapely.transform(body, partial(observation.on_ground, z_mm=body_mm))
        highest = shapely.transform(body, partial(observation.on_ground, z_mm=TALLEST * observation.eye_mm[2]))
        body_path = (on_ground[1] | highest).convex_hull
        for obstacle in layout.obstacles:
            places = on_ground if obstacle.on_ground else (swept, body)
            by_tips, by_body = shapely.dwithin(obstacle.polygon, places, gripper.margin_mm)
            if by_tips and obstacle.top_mm > tip_mm - _OVER_MM:
                return obstacle.why
            if obstacle.box and not by_body and obstacle.box.dwithin(body_path, gripper.margin_mm):
                top = shapely.transform(obstacle.box, partial(observation.lifted, z_mm=obstacle.likely_top_mm))
                by_body = obstacle.likely_top_mm == np.inf or top.dwithin(body, gripper.margin_mm)
            if by_body and obstacle.likely_top_mm > body_mm - _OVER_MM:
                return obstacle.why
        blockers = set()
        for other in layout.parts:
            low = other.top_mm > tip_mm - _OVER_MM and shapely.dwithin(other.footprint, swept, gripper.margin_mm)
            high = other.top_mm > body_mm - _OVER_MM and shapely.dwithin(other.footprint, body, gripper.margin_mm)
            if other is not part and (low or high):
                if other.base_mm:  # What it stands on stays, and only a new image can show that.
                    return Why.NEIGHBOUR
                blockers.add(other)
        # All that is known says that the way is free. So nothing may show in it.
        if layout.survey and gripper.kind == "fingers":
            gone = shapely.union_all([each.footprint for each in blockers])
            fingers = [e for e in fingers_of(gripper, point_mm, axis_rad) if not gone.intersects(shapely.Polygon(e))]
            if any(layout.survey.is_occupied(each, tip_mm) for each in fingers):
                return Why.UNKNOWN
            seen = (shapely.Polygon(observation.on_ground(each, tip_mm)) for each in fingers)
            if self.strict and any(layout.survey.is_blind(each, tip_mm) for each in seen):
                return Why.BLIND
        elif layout.survey:
            cup, face = shapely.transform([swept, part.footprint], partial(observation.on_ground, z_mm=part.top_mm))
            if not layout.survey.is_even(cup, face, part.top_mm):
                return Why.UNEVEN
        return frozenset(blockers)


def depth_on(height_mm: float, gripper: Gripper) -> float:
    """How far the fingertips go below the top of a part that is this high."""
    return min(gripper.depth_mm, height_mm / 2) if gripper.kind == "fingers" else 0


def _pointing_down(point_mm: Floats, z_mm: float, yaw_rad: float) -> Pose:
    x, y = directions(yaw_rad)
    return np.array([[x, y, 0, point_mm[0]], [y, -x, 0, point_mm[1]], [0, 0, -1, z_mm], [0, 0, 0, 1]])
