"""Groups of rendered parts, whose true places stand in for the solver's."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from grouping_helpers import measured, part_of, solution_of, store
from shapely import affinity

from woodencube.capture.simulation import (
    CATALOGUE,
    KINDS,
    Finish,
    Prism,
    Scene,
    Table,
    looking_at,
    mixed_scene,
    orbit_poses,
    true_calibration,
)
from woodencube.capture.simulation.catalogue import disc, rectangle
from woodencube.cs_sam.multiview.group.appearance import appearances
from woodencube.cs_sam.multiview.group.face_views import with_further_views
from woodencube.cs_sam.multiview.group.grouping import Grouper
from woodencube.dataset.classes.appearance import CELLS, Appearance
from woodencube.dataset.classes.catalogue import read_catalogue
from woodencube.dataset.reasons import Reason
from woodencube.geometry.camera import View

WOOD, GREY_TABLE = Finish("wood"), (150, 155, 150)
PAINTS = {
    "red": (200, 50, 45),
    "orange": (230, 125, 35),
    "green": (50, 140, 70),
    "blue": (45, 85, 190),
    "brown": (105, 68, 42),
    "white": (232, 232, 228),
    "grey": (135, 135, 138),
    "black": (38, 38, 42),
}


def grouped(root, *scenes):
    """Each scene is a run of its own, as after a second recording."""
    solutions = []
    for parts in scenes:
        Grouper(root).group(solution := solution_of(parts))
        solutions.append(store(root, solution))
    return [part for solution in solutions for part in solution.parts]


def assert_one_group_a_kind(parts, scenes):
    kinds = defaultdict(Counter)
    for part, block in zip(parts, (block for scene in scenes for block in scene.blocks), strict=True):
        kinds[part.name][block.kind] += 1
    assert sorted(map(list, kinds.values())) == sorted([kind] for kind in set().union(*kinds.values()))
    assert not any(part.name_doubts for part in parts)


def plain(length_mm=40, width_mm=40, height_mm=20, rgb=(200, 50, 45), **fields):
    """A part with a plain top that was seen well."""
    looks = Appearance(np.array(rgb), np.array(GREY_TABLE), 0, 1, -np.ones((3, CELLS, CELLS)))
    part = part_of(Prism("", 0, 0, 0, rectangle(length_mm, width_mm), height_mm))
    return part.model_copy(update={"appearance": looks.encode()} | fields)


@pytest.fixture(scope="module")
def cubes():
    """Faces of 75 pixels, in two woods and lights."""
    scenes = [mixed_scene(seed, 10, list(KINDS), half_extent_mm=(130, 110)) for seed in (1, 2)]
    return scenes, [measured(scene, orbit_poses(scene.seed, 6)) for scene in scenes]


def test_small_faces_of_ten_kinds_of_cube_make_ten_groups_across_recordings(tmp_path, cubes):
    scenes, parts = cubes
    assert_one_group_a_kind(grouped(tmp_path, *parts), scenes)


def test_a_group_has_one_heading_and_the_symmetry_of_its_grooves(tmp_path, cubes):
    scenes, parts = cubes
    symmetries = {"plain": 4, "hole": 4, "cross": 4, "cross-hole": 4, "straight": 2, "straight-hole": 2}
    symmetries |= {"double-bend": 2, "bend": 1, "half-hole": 1, "corner-hole": 1}
    found, offsets_deg = grouped(tmp_path, *parts), {}
    catalogue, blocks = read_catalogue(tmp_path), [block for scene in scenes for block in scene.blocks]
    for part, before, block in zip(found, parts[0] + parts[1], blocks, strict=True):
        assert (catalogue[part.name].symmetry, catalogue[part.name].outline_symmetry) == (symmetries[block.kind], 4)
        offset_deg = part.yaw_deg - np.degrees(block.yaw_rad)
        assert round(offset_deg - offsets_deg.setdefault(block.kind, offset_deg)) % (360 / symmetries[block.kind]) == 0
        assert part.polygon_mm == pytest.approx(before.polygon_mm)


def test_colours_are_told_apart_whatever_the_table_and_the_exposure(tmp_path):
    finishes = {name: Finish("matte", rgb) for name, rgb in PAINTS.items()} | {"wood": WOOD}
    kinds = [Prism(name, 0, 0, 0, rectangle(36, 36), 20, finish) for name, finish in finishes.items()]
    settings = [(GREY_TABLE, 8000), (GREY_TABLE, 3000), (None, 8000)]
    scenes = [mixed_scene(seed, 9, kinds, table_colour=table) for seed, (table, _) in enumerate(settings)]
    parts = [measured(scene, orbit_poses(0, 3), us) for scene, (_, us) in zip(scenes, settings, strict=True)]
    assert_one_group_a_kind(grouped(tmp_path, *parts), scenes)


def test_sizes_outlines_and_holes_are_told_apart_among_shadows(tmp_path):
    sizes = [(30, 30, 30), (34, 34, 34), (30, 30, 60), (45, 45, 8), (45, 45, 15)]
    kinds = [Prism(str(size), 0, 0, 0, rectangle(*size[:2]), size[2], WOOD) for size in sizes]
    kinds += ["plate", replace(CATALOGUE["plate"], kind="blank", outline=rectangle(80, 44)), "ell", "nut", "disc"]
    scene = mixed_scene(4, 20, kinds, half_extent_mm=(170, 135), table_colour=(70, 110, 90))
    assert_one_group_a_kind(grouped(tmp_path, measured(scene, orbit_poses(4, 6, (0, 25), (740, 800)))), [scene])


def test_a_thin_part_on_another_is_not_taken_for_its_print(tmp_path):
    tile = Prism("tile", 0, 0, 0, rectangle(70, 70), 10, Finish("matte", PAINTS["blue"]))
    coin = Prism("coin", 15, 10, 0, disc(25), 2, Finish("metal"), base_mm=10)
    scene = Scene((tile, replace(tile, x_mm=100), coin), table=Table(GREY_TABLE))
    assert_one_group_a_kind(grouped(tmp_path, measured(scene, orbit_poses(0, 4))), [scene])


def test_print_is_told_apart_at_any_turn(tmp_path):
    dots_mm = {"blank": [], "one": [(0, 0)], "across": [(-12, -12), (12, 12)], "along": [(-12, -12), (12, -12)]}
    dice = [Prism(name, 0, 0, 0, rectangle(44, 44), 44, Finish("matte", PAINTS["white"])) for name in dots_mm]
    scene = mixed_scene(0, 12, dice, table_colour=GREY_TABLE)
    dots = [
        replace(die, outline=disc(10, 20, at), base_mm=44, height_mm=0.01, finish=Finish("matte", PAINTS["red"]))
        for die in scene.blocks
        for at in dots_mm[die.kind]
    ]
    parts = measured(replace(scene, blocks=(*scene.blocks, *dots)), orbit_poses(0, 4), count=len(scene.blocks))
    assert_one_group_a_kind(grouped(tmp_path, parts), [scene])


def test_parts_that_no_view_shows_have_no_appearance():
    scene = Scene((replace(CATALOGUE["brick"], x_mm=5000),))
    assert [part.appearance for part in measured(scene, orbit_poses(0, 1))] == [[]]
    assert appearances([plain()], []) == [[]]
    assert appearances([], []) == []


def test_further_views_are_taken_only_for_parts_that_the_key_views_miss():
    places_mm = [(x, y) for x in (-40, 40, 0, 560, 640, 1500) for y in (-40, 40)]
    views = [View(true_calibration(0.3).camera, looking_at(place, 650)) for place in places_mm]
    keys = [0, 1, 2, 3]
    assert with_further_views([plain()], views, keys) == with_further_views([], views, keys) == keys
    assert with_further_views([plain(x_mm=-900)], views, keys) == keys
    assert sorted(with_further_views([plain(), plain(x_mm=600)], views, keys)) == [*keys, 6, 7, 8, 9]


def test_mirror_images_differ(tmp_path):
    mirrored = replace(CATALOGUE["ell"], outline=affinity.scale(CATALOGUE["ell"].outline, 1, -1))
    parts = [part_of(each) for each in (CATALOGUE["ell"], mirrored, replace(mirrored, yaw_rad=2.0))]
    first, second, third = grouped(tmp_path, parts)
    assert first.name != second.name == third.name


def test_a_part_takes_the_name_of_the_class_that_it_clearly_matches(tmp_path):
    named = [plain(name="tile"), plain(60, name="bar")]
    found = grouped(tmp_path, [*named, plain(61, 39)], [plain(41), plain(rgb=PAINTS["blue"])])
    assert [part.name for part in found] == ["tile", "bar", "bar", "tile", "unnamed-1"]
    assert not any(part.name_doubts for part in found)


def test_a_class_whose_appearance_is_unknown_does_not_name_other_parts(tmp_path):
    _, found = grouped(tmp_path, [plain(name="tile", appearance=[])], [plain()])
    assert found.name == "unnamed-1"


def test_a_part_that_matches_two_classes_is_doubted(tmp_path):
    *_, found = grouped(tmp_path, [plain(name="a"), plain(name="b")], [plain()])
    assert list(found.name_doubts) == [Reason.TWO_LIKENESSES]


def test_a_dismissed_group_stays_dismissed_in_later_scenes(tmp_path):
    _, same, other = grouped(tmp_path, [plain(name="unnamed-7", dismissed=True)], [plain(), plain(80)])
    assert [(part.name, part.dismissed) for part in (same, other)] == [("unnamed-7", True), ("unnamed-8", False)]


def test_a_running_grouper_follows_a_renaming(tmp_path):
    grouper, first, second = Grouper(tmp_path), solution_of([plain()]), solution_of([plain()])
    grouper.group(first)
    store(tmp_path, first, "a")
    grouper.group(solution_of([]))
    first.parts[0].name = "tile"
    store(tmp_path, first, "a")
    grouper.group(second)
    assert second.parts[0].name == "tile"


def test_a_poor_fit_joins_the_nearest_group_and_is_doubted(tmp_path):
    parts = [plain(44, pose_doubts={"faint": 0.6}), plain(), plain(36, pose_doubts={"faint": 0.02})]
    poor, good, other = grouped(tmp_path, parts)
    assert poor.name == good.name != other.name
    assert (list(poor.name_doubts), good.name_doubts) == ([Reason.BADLY_SEEN], {})


def test_scattered_sizes_make_one_group_whatever_their_order(tmp_path):
    found = grouped(tmp_path, [plain(side, side) for side in (38, 42, 40, 39.5, 40.5)])
    assert {part.name for part in found} == {"unnamed-1"}
