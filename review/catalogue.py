"""The dataset's images, and a summary of each one's labels, from which the queue is made.

Summaries are read in the background and kept in ``meta/.summaries.json``, which is only a cache.
"""

import json
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic_core import from_json

from woodencube.dataset import DOUBTED, Dataset
from woodencube.dataset.files import file_stamp, write_atomic
from woodencube.dataset.folders import stem_key
from woodencube.dataset.image_folders import IMAGE_KINDS, IMAGE_SUFFIXES, images_in, unlisted_in
from woodencube.dataset.labels import UNNAMED_DOUBT, is_unnamed
from woodencube.dataset.reasons import Reason, reason_of
from woodencube.dataset.store import record_name
from woodencube.geometry.errors import WoodenCubeError
from woodencube.review.messages import MOST_PX
from woodencube.review.opinion import MISSED, MISSED_DOUBT, Opinion

State = Literal["unread", "unlabelled", "open", "reviewed", "broken"]
Show = Literal["all", "todo", "doubted", "unlabelled", "reviewed"]

READ_AT_ONCE = 200
_LEAST_REST_S, _REST_SHARE = 3, 30  # between two looks for what other programs have changed; times the last look


class Summary(NamedTuple):
    """``doubt`` and ``reason`` are of the worst label not yet accepted. ``waiting`` has a 1 for each such label.

    A part that may be missing is worse than any label.
    """

    stamp: str | None = None
    state: State = "unread"
    doubt: float = 0
    reason: str = ""
    names: tuple[str, ...] = ()
    waiting: str = ""


_SHOWN: dict[Show, Callable[[Summary], bool]] = {
    "all": lambda _: True,
    "todo": lambda each: each.state != "reviewed",
    "doubted": lambda each: each.doubt >= DOUBTED,
    "unlabelled": lambda each: each.state == "unlabelled",
    "reviewed": lambda each: each.state == "reviewed",
}


def _urgency(summary: Summary) -> float:
    return -1 if summary.state == "reviewed" else summary.doubt + (summary.reason == Reason.UNFITTED)


class Catalogue:
    """Images go by stem, and no other name reaches the disk. Those of ``source`` join the dataset when edited."""

    def __init__(self, dataset: Dataset, source: Path | None = None) -> None:
        self.dataset = dataset
        self.refusals: list[str] = []
        held, offered = self._list(dataset.images_dir), self._offered(source) if source else {}
        for stem in held.keys() & offered.keys():
            if Path(held[stem]).stat().st_size != Path(offered[stem]).stat().st_size:
                self.refusals.append(f"{offered[stem]} is left out: the dataset holds another image as {held[stem]}")
        self.images = dict(sorted((offered | held).items()))
        self.summaries = dict.fromkeys(self.images, Summary())
        self.read = 0
        """How many images the first scan has passed."""
        self.ordered = False
        """Whether each image has its place in the queue, if only from a glance at its record."""
        self.changes: list[str] = []
        """The stems whose summaries have changed since they were first read."""
        self.opinion = Opinion()
        self.last_action = 0
        """The dataset's, as far as the summaries have followed it."""
        self._counts, self._states = Counter[str](), Counter[str](unread=len(self.images))
        self._wake = threading.Event()
        self._noting = threading.Lock()  # its holder may wait for the dataset, so no transaction may wait for it
        self.usable = threading.Event()
        """Set once the queue is ordered, from the cache or a whole scan, or is too long to wait for."""
        self._cache, self._lock = dataset.root / "meta" / ".summaries.json", threading.Lock()

    @classmethod
    def open(cls, folder: Path, out: Path | None = None) -> Self:
        """A dataset, a dataset's ``images`` folder, or a plain folder of images with the dataset to write."""
        whole = folder.resolve()
        if (folder / "images").is_dir():
            if out and out.resolve() != whole:
                raise WoodenCubeError(f"{folder} is a dataset, which is edited where it is; leave out --out.")
            catalogue = cls(Dataset(folder))
        elif not out and whole.name == "images" and any((whole.parent / n).is_dir() for n in ("labelTxt", "meta")):
            catalogue = cls(Dataset(whole.parent))
        else:
            catalogue = cls(Dataset(out or whole.parent / f"{whole.name}-dataset"), folder)
        if not catalogue.images:
            raise WoodenCubeError("\n".join([*catalogue.refusals, f"{folder} holds no {IMAGE_KINDS} image."]))
        return catalogue

    def image(self, stem: str) -> Path:
        if stem not in self.images:
            raise WoodenCubeError(f"The dataset has no image {stem!r}.")
        return Path(self.images[stem])

    def watch(self, pause: Callable[[], object]) -> None:
        """Scan, and go on following what other programs change."""
        while True:
            self._wake.clear()
            start_s = time.thread_time()
            self.scan(pause)
            self._wake.wait(max(_LEAST_REST_S, min(_REST_SHARE * (time.thread_time() - start_s), 120)))

    def scan(self, pause: Callable[[], object] = lambda: None) -> None:
        """Bring every summary up to date, the worst first, calling ``pause`` between images."""
        with suppress(OSError, WoodenCubeError):
            self.last_action = self.dataset.history().last_action
        if not self.read:
            self._first_order()
        changed = False
        for done, stem in enumerate(self.queue(), start=1):
            pause()
            changed |= self.note(stem, unless_unchanged=True)
            self.read = max(self.read, done)
        self.ordered = True
        self.usable.set()
        if changed and self._cache.parent.is_dir() and not self.opinion.asked:
            with suppress(OSError):
                write_atomic(self._cache, json.dumps(self.summaries))

    def follow(self, stems: Collection[str] | None = None, names: Mapping[str, str] | None = None) -> None:
        """After a change to these images, or to any. Many are read in the background, but get new ``names`` at once."""
        if stems is None and len(self.images) <= READ_AT_ONCE:
            stems = self.images
        if stems is not None and len(stems) <= READ_AT_ONCE:
            for stem in self.images.keys() & stems:
                self.note(stem)
            return
        with self._lock:
            for stem, each in self.summaries.items() if names else ():
                if names and not names.keys().isdisjoint(each.names):
                    self._put(stem, each._replace(names=tuple(names.get(name, name) for name in each.names)))
        self._wake.set()

    def notice(self, last_action: int) -> None:
        """Look for another program's changes now, if it has acted."""
        if last_action != self.last_action:
            self._wake.set()

    def note(self, stem: str, *, unless_unchanged: bool = False) -> bool:
        """Read an image's summary again. Returns whether it was read."""
        with self._noting:
            stamp = None
            try:
                stamp = self.stamp(stem)
                if unless_unchanged and stamp == self.summaries[stem].stamp:
                    return False
                summary = self._summary(stem, stamp)
            except (WoodenCubeError, OSError, ValueError) as error:
                summary = Summary(stamp, "broken", 1, str(error).encode(errors="replace").decode())
            with self._lock:
                if self.summaries[stem].state != "unread" and summary[1:] != self.summaries[stem][1:]:
                    self.changes.append(stem)
                self._put(stem, summary)
            return True

    def stamp(self, stem: str) -> str:
        """Changes with all that an image's summary depends on."""
        image = self.image(stem)
        return f"{self.dataset.stamp(stem)} {file_stamp(image) if image.exists() else ''}{'+' * (stem in self.opinion)}"

    def queue(self, show: Show = "all", name: str = "", search: str = "", *, worst_first: bool = True) -> list[str]:
        """The stems that pass the filters. Reviewed images come last when the worst come first."""
        shown, search, summaries = _SHOWN[show], search.casefold(), self.summaries
        stems = [
            stem
            for stem, each in summaries.items()
            if shown(each) and (not name or name in each.names) and search in stem.casefold()
        ]
        if worst_first:
            stems.sort(key=lambda stem: -_urgency(summaries[stem]))
        return stems

    def progress(self) -> dict[str, int]:
        return {"images": len(self.images), "read": self.read, "reviewed": self._states["reviewed"]}

    def class_counts(self) -> Counter[str]:
        with self._lock:
            return +self._counts

    def _put(self, stem: str, summary: Summary) -> None:
        old, self.summaries[stem] = self.summaries[stem], summary
        self._counts.subtract(old.names)
        self._counts.update(summary.names)
        self._states[old.state] -= 1
        self._states[summary.state] += 1

    def _first_order(self) -> None:
        """From the cache, or else from a glance at each record, which takes a tenth of the time of reading it."""
        with suppress(OSError, ValueError, TypeError, AttributeError):
            for stem, row in from_json(self._cache.read_bytes()).items():
                with self._lock:
                    if stem in self.summaries and self.summaries[stem].stamp is None:
                        self._put(stem, Summary(*row)._replace(names=tuple(row[4])))
            self.usable.set()
        if len(self.images) <= READ_AT_ONCE:
            return
        self.usable.set()
        for stem in self.images:
            if self.summaries[stem].stamp is None:
                glanced = self._glance(stem)
                with self._lock:
                    if self.summaries[stem].stamp is None:
                        self.summaries[stem] = glanced
        self.ordered = True

    def _glance(self, stem: str) -> Summary:
        """As the record has it. The label file, which has the last word, is read later."""
        with suppress(OSError, ValueError, TypeError, AttributeError, LookupError):
            record = from_json(self.dataset.files.read(record_name(stem)) or b"{}")
            if record.get("reviewed"):
                return Summary(doubt=-1)
            if record.get("unfitted"):
                return Summary(doubt=1, reason=Reason.UNFITTED)
            waiting = [label for label in record["labels"] if not label.get("accepted")]
            worst = max(waiting, key=lambda label: label.get("doubt", 0))
            doubt = float(worst.get("doubt", 0))
            if doubt < UNNAMED_DOUBT and any(map(is_unnamed, {label.get("name", "") for label in waiting})):
                return Summary(doubt=UNNAMED_DOUBT, reason=Reason.UNNAMED)
            return Summary(doubt=round(doubt, 3), reason=reason_of("".join(worst.get("reasons", ())[:1])))
        return Summary()

    def _summary(self, stem: str, stamp: str) -> Summary:
        review = self.dataset.review(stem)
        if review.labels is None:
            return Summary(stamp, "unlabelled", 1, Reason.UNFITTED) if review.unfitted else Summary(stamp, "unlabelled")
        if np.abs([label.quad for label in review.labels]).max(initial=0) > MOST_PX:
            raise WoodenCubeError(f"{self.dataset.label_path(stem)}: a corner is far outside any image")
        labels, missed = self.opinion.on(stem, review.labels)
        waiting = [label for label, accepted in zip(labels, review.accepted, strict=True) if not accepted]
        worst = max(waiting, key=lambda label: label.doubt, default=None)
        doubt, reason = round(worst.doubt, 3) if worst else 0, worst.reasons[0] if worst and worst.reasons else ""
        if missed and not review.reviewed and doubt < MISSED_DOUBT:
            doubt, reason = MISSED_DOUBT, MISSED
        if review.unfitted and not review.reviewed:
            doubt, reason = 1, Reason.UNFITTED
        return Summary(
            stamp,
            "reviewed" if review.reviewed else "open",
            doubt,
            reason,
            tuple(label.name for label in review.labels),
            "".join("0" if accepted else "1" for accepted in review.accepted),
        )

    def _offered(self, source: Path) -> dict[str, str]:
        found = images_in(source, rename=True)
        self.refusals += found.notes + found.clash_messages()
        return {found.renamed.get(path, path.stem): str(path) for path in found.files.values()}

    def _list(self, folder: Path) -> dict[str, str]:
        """As ``list_files``, on plain strings: paths would take a second to make for 50,000 images."""
        found = []
        self.refusals += unlisted_in(folder) if folder.is_dir() else []
        for entry in os.scandir(folder) if folder.is_dir() else ():
            stem, dot, suffix = entry.name.rpartition(".")
            if (
                dot + suffix.lower() in IMAGE_SUFFIXES
                and entry.name[0] != "."
                and not entry.is_dir(follow_symlinks=False)
            ):
                found.append((stem, stem_key(stem), entry.path))
        keys, images = Counter(key for _, key, _ in found), {}
        for stem, key, path in found:
            if keys[key] > 1:
                self.refusals.append(f"{path} is left out: another image has the same stem; rename one")
            elif stem.encode(errors="replace").decode() != stem:
                self.refusals.append(f"{path} is left out: its name is not UTF-8; rename it")
            else:
                images[stem] = path
        return images
