"""Any sequence of steps leaves the labels equal to the projection, with every edit that was not undone in force."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from helpers import Killed, contents, cube, iou, stop_at
from scene_helpers import accept, move_base, save

from woodencube.dataset import Dataset, Label
from woodencube.dataset.corrections import delete_part, past_actions
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.labels import group_number
from woodencube.dataset.scenes.edited import edits_of, project
from woodencube.dataset.scenes.solutions import SceneSolution, solution_path, solved_scenes
from woodencube.geometry.boxes import xyxy_to_quad

EDITS = ("rename", "name", "move", "remove", "delete", "draw", "accept", "other_tool")
STEPS = (*EDITS, "undo", "undo", "run", "recalibrate", "retake", "join", "solve_afresh")
VIEWS = range(4)


@dataclass
class Decision:
    """What the person did, in terms of the true parts. ``take`` tells which images they were looking at."""

    kind: str
    take: str
    view: int = -1
    parts: set = field(default_factory=set)
    old: str = ""
    name: str = ""
    labels: list = field(default_factory=list)
    action: int = 0
    disturbed: bool = False
    """Whether something has been undone since."""


class Person:
    def __init__(self, seed):
        self.rng, self.root, self.take, self.suffix = np.random.default_rng(seed), "out", "first", ""
        self.decisions, self.count = [], 0
        self.run()

    @property
    def dataset(self):
        return Dataset(self.root)

    def stem(self, view):
        return f"s_0{view}{self.suffix}"

    def by_part(self, view):
        """A view's labels by the true part that each covers."""
        truth = dota.read_labels(Path(self.take, f"truth/s_0{view}.txt"))
        pairs = [
            (p, e)
            for e in self.dataset.labels(self.stem(view))
            for p, t in enumerate(truth)
            if iou(t.quad, e.quad) > 0.5
        ]
        assert len(dict(pairs)) == len(pairs), "a part has two labels"
        return dict(pairs)

    def step(self, kind, patch):
        view = int(self.rng.integers(4))
        known, labels, self.count = {e.number for e in past_actions(self.dataset)}, self.by_part(view), self.count + 1
        part = int(self.rng.choice(list(labels))) if labels else None
        if kind in EDITS and part is None:
            return
        self.decision = Decision(kind, self.take, view, {part}, name=f"class{self.count}")
        with patch.context() as killing, suppress(Killed):
            if self.rng.random() < 0.3:
                stop_at(self.rng.integers(6), Killed(), killing)
            getattr(self, kind)(*([view, labels[part]] if kind in EDITS else []))
        if kind in ("retake", "recalibrate", "solve_afresh", "other_tool"):
            self.run()  # which a kill may have left undone
        now = {each.number for each in past_actions(self.dataset)}
        if kind in EDITS and now - known:
            self.decisions.append(replace(self.decision, action=max(now)))
        if kind == "undo" and known - now:
            self.decisions = [replace(each, disturbed=True) for each in self.decisions if each.action in now]

    def change(self, view, label, new):
        labels = [
            new if each.quad.tolist() == label.quad.tolist() else each for each in self.dataset.labels(self.stem(view))
        ]
        labels = [each for each in labels if each]
        save(self.dataset, self.stem(view), labels=labels, accepted=[False] * len(labels), reviewed=False)

    def rename(self, view, label):
        seen = [self.by_part(each) for each in VIEWS]
        names = {part: {each[part].name for each in seen if part in each} for part in range(6)}
        self.decision.old, self.decision.parts = label.name, {p for p, each in names.items() if each == {label.name}}
        cube(f"cube-annotate name {self.root} {label.name}={self.decision.name}")

    def name(self, view, label):
        self.change(view, label, replace(label, name=self.decision.name))

    def move(self, view, label):
        self.decision.labels = [moved := replace(label, quad=(label.quad + self.rng.uniform(0.3, 1, 2)).round(2))]
        self.change(view, label, moved)

    def remove(self, view, label):
        self.change(view, label, None)

    def delete(self, view, label):
        delete_part(self.dataset, f"s{self.suffix}", label.part)

    def draw(self, view, label):
        self.decision.labels = [
            drawn := Label(xyxy_to_quad([9 * self.count, 1, 9 * self.count + 8, 9]), self.decision.name)
        ]
        labels = [*self.dataset.labels(self.stem(view)), drawn]
        save(self.dataset, self.stem(view), labels=labels, accepted=[False] * len(labels), reviewed=False)

    def accept(self, view, label):
        self.decision.labels = self.dataset.labels(self.stem(view))
        accept(self.dataset, self.stem(view))

    def other_tool(self, view, label):
        path, line = self.dataset.label_path(self.stem(view)), dota.format_labels([label])
        path.write_text(path.read_text().replace(line, line.replace(f" {label.name} ", f" {self.decision.name} ")))
        self.run()

    def undo(self):
        if self.decisions:
            cube(f"cube-annotate undo {self.root} {self.decisions[self.rng.integers(len(self.decisions))].action}")

    def run(self):
        if self.suffix:  # the joined dataset has its own names for the images
            for path in Path(self.take, "images").iterdir():
                shutil.copy2(path, Path(self.root, "images", f"{path.stem}-2.jpg"))
            text = Path(self.take, "scenes/s.json").read_text()
            Path(self.root, "scenes/s-2.json").write_text(text.replace(".jpg", "-2.jpg"))
        cube(
            f"cube-annotate run {self.root}" if self.suffix else f"cube-annotate run {self.take} --out out --replace s"
        )

    def recalibrate(self):
        move_base(self.take, 40)
        self.run()

    def retake(self):
        if self.take == "first":
            move_base(
                "again", SceneSolution.load(solution_path(Path(self.root), f"s{self.suffix}")).workplane_in_base.X - 500
            )
        self.take = "again"
        self.run()

    def join(self):
        if not self.suffix:
            cube("cube-annotate run other --out both")
            offset = Dataset("both").history().last_action
            cube("cube-dataset join out --out both")
            self.root, self.suffix = "both", "-2"
            for each in self.decisions:
                each.action, each.old = each.action + offset, _after_join(each.old)
                each.labels = [replace(label, name=_after_join(label.name)) for label in each.labels]

    def solve_afresh(self):
        before = self.state()
        shutil.rmtree(Path(self.root, "scenes/cubes"))
        self.run()
        assert self.state() == before

    def state(self):
        files = sorted(contents(Path(self.root, "labelTxt")).items())
        lines = [(name, line) for name, text in files if name[0] != "." for line in text.splitlines()]
        return lines + [self.dataset.review(self.stem(view)).reviewed for view in VIEWS]

    def check(self):
        dataset = self.dataset
        for name in solved_scenes(dataset.root):
            solution = SceneSolution.load(solution_path(dataset.root, name))
            for stem, projected in project(solution, edits_of(dataset, solution), dataset.history()).items():
                review = dataset.review(stem)
                assert _lines(review.labels) == _lines(each.label() for each in projected.labels)
                assert review.reviewed == projected.reviewed
        seen = [self.by_part(view) for view in VIEWS]
        for place, decision in enumerate(self.decisions):
            self._check_decision(decision, self.decisions[place + 1 :], seen)

    def _check_decision(self, own, later, seen):
        def renamed(name):
            for each in later:
                name = each.name if each.kind == "rename" and each.old == name else name
            return name

        def overruled(part, *kinds):
            return any(each.kind in kinds and part in each.parts for each in later)

        same_image, labels = own.take == self.take, self.dataset.labels(self.stem(own.view))
        if own.kind in ("name", "other_tool", "rename"):
            accepted = {each.view for each in self.decisions if each.kind == "accept" and each.action > own.action}
            for part in (each for each in own.parts if not overruled(each, "name", "other_tool")):
                names = {seen[view][part].name for view in VIEWS if part in seen[view] and view not in accepted}
                assert names <= {renamed(own.name)}, own
        elif own.kind == "delete":
            assert not any(own.parts & each.keys() for each in seen), own
        elif own.kind == "remove" and same_image:
            assert not own.parts & seen[own.view].keys(), own
        elif own.kind == "draw" and same_image:
            assert _lines([replace(own.labels[0], name=renamed(own.name))])[0] in _lines(labels), own
        elif own.kind == "move" and same_image and not overruled(part := min(own.parts), "move", "remove", "delete"):
            if not any(each.kind == "accept" and each.view == own.view for each in later):  # of a move since undone
                assert seen[own.view][part].quad == pytest.approx(own.labels[0].quad), own
        elif own.kind == "accept" and same_image and not own.disturbed and all(e.kind == "rename" for e in later):
            assert _lines(labels) == _lines(replace(each, name=renamed(each.name)) for each in own.labels), own
            assert self.dataset.review(self.stem(own.view)).reviewed, own


def _after_join(name):
    """The other dataset has three groups."""
    return f"unnamed-{group_number(name) + 3}" if group_number(name) else name


def _lines(labels):
    return sorted(dota.format_labels(labels, 4).splitlines())


@pytest.mark.parametrize("seed", range(7, 13))
def test_any_sequence_of_steps_keeps_every_edit(recordings, monkeypatch, seed):
    person = Person(seed)
    for _ in range(30):
        print(kind := str(person.rng.choice(STEPS)))
        person.step(kind, monkeypatch)
        person.check()
    person.solve_afresh()
    assert person.decisions
