"""Each class's outline, height and symmetry, and how ``stats`` shows them."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from grouping_helpers import part_of, solution_of, store

from woodencube.capture.simulation import CATALOGUE, Prism
from woodencube.capture.simulation.catalogue import disc, polygon, rectangle
from woodencube.cli import dataset as command
from woodencube.dataset.classes.appearance import CELLS, HOLE, Appearance
from woodencube.dataset.classes.catalogue import class_of, read_catalogue

ZED = polygon((0, 0), (40, 0), (40, 20), (70, 20), (70, 40), (30, 40), (30, 20), (0, 20))


def named(kind, name=None, **fields):
    return part_of(CATALOGUE[kind], name=name or kind, **fields)


def fitted(outline, rng, error_mm=0.2):
    """At any turn, and with each corner a little out."""
    corners = np.array(outline.exterior.coords)[:-1]
    rough = shapely.Polygon(corners + rng.uniform(-error_mm, error_mm, corners.shape))
    return part_of(Prism("", 0, 0, rng.uniform(0, 7), rough, 18 + rng.uniform(-1, 1)), name="part")


@pytest.mark.parametrize(
    ("outline", "symmetry"),
    [
        *((CATALOGUE[kind].outline, 1) for kind in ("ell", "tee", "wedge", "trapezoid", "yoke", "shim")),
        *((outline, 2) for outline in (ZED, rectangle(44, 40), rectangle(120, 6), CATALOGUE["hexagon"].outline)),
        *((disc(side_mm, sides), sides) for sides in (3, 4, 5, 6, 8) for side_mm in (40, 120)),
        (disc(16, 6), 6),
        (disc(46, 20), 0),
    ],
)
def test_a_class_has_the_outline_the_height_and_the_symmetry_of_its_parts(outline, symmetry):
    rng = np.random.default_rng(0)
    found = class_of([fitted(outline, rng) for _ in range(7)])
    assert (found.parts, found.alike_share, found.symmetry, found.outline_symmetry) == (7, 1, symmetry, symmetry)
    shape = shapely.Polygon(found.outline_mm)
    assert shape.exterior.is_ccw
    assert shape.area == pytest.approx(outline.area, abs=0.2 * outline.length)
    assert found.outline_mm.min(axis=0) == pytest.approx(-found.outline_mm.max(axis=0))
    assert found.size_mm[0] >= found.size_mm[1]
    assert found.height_mm == pytest.approx(18, abs=0.7)


@pytest.mark.parametrize(("columns", "symmetry"), [([7], 0), ([3], 1), ([2, 12], 2)])
def test_holes_lower_the_symmetry_of_a_disc_but_not_of_its_outline(columns, symmetry):
    evidence = -np.ones((3, CELLS, CELLS))
    for column in columns:
        evidence[HOLE, 7:9, column : column + 2] = 1
    looks = Appearance(np.full(3, 200), np.full(3, 90), 0, 1, evidence)
    found = class_of([named("disc", appearance=looks.encode())])
    assert (found.symmetry, found.outline_symmetry) == (symmetry, 0)


def test_the_catalogue_spans_scenes_and_leaves_out_what_has_no_labels(tmp_path):
    assert read_catalogue(tmp_path) == {}
    store(tmp_path, solution_of([named("brick"), named("slab", "unnamed-10"), named("post", dismissed=True)]))
    store(tmp_path, solution_of([named("brick"), named("ell", "unnamed-9")]))
    catalogue = read_catalogue(tmp_path)
    assert [(name, each.parts) for name, each in catalogue.items()] == [
        ("brick", 2),
        ("unnamed-9", 1),
        ("unnamed-10", 1),
    ]
    assert catalogue["brick"].size_mm == pytest.approx([60, 30, 30])


def test_a_name_that_was_given_to_different_parts_stands_for_the_commonest_that_are_not_doubted():
    doubted = [named("post", "brick", pose_doubts={"faint": 0.6})] * 5
    found = class_of([named("slab", "brick"), *doubted, *[named("brick")] * 3])
    assert (found.parts, found.alike_share, *found.size_mm) == pytest.approx((9, 0.75, 60, 30, 30))
    assert class_of(doubted).size_mm == pytest.approx([32, 32, 70])


def test_stats_shows_the_catalogue(tmp_path):
    (tmp_path / "labelTxt").mkdir()
    (tmp_path / "labelTxt" / "a.txt").write_text("0 0 20 0 20 10 0 10 brick 0\n")
    upright = part_of(replace(CATALOGUE["brick"], outline=rectangle(30, 60)), name="brick")
    store(tmp_path, solution_of([upright, *map(named, ("brick", "post", "ell", "disc"))]))
    result = CliRunner().invoke(command.main, ["stats", str(tmp_path)], catch_exceptions=False)
    assert {
        "brick 2 rectangle 60.0 30.0 30.0 180° 100",
        "post 1 square 32.0 32.0 70.0 90° 100",
        "ell 1 6 sides 70.0 48.0 18.0 none 100",
        "disc 1 round 45.9 45.9 20.0 any turn 100",
    } <= {" ".join(line.split()) for line in result.output.splitlines()}
