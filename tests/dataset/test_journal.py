"""Other labelling tools do not take the dataset's lock, so they may save a label file at any moment."""

import os

import pytest

from woodencube.dataset.journal import Files
from woodencube.geometry.errors import WoodenCubeError


@pytest.fixture
def files(tmp_path):
    for folder in ("meta", "labelTxt"):
        (tmp_path / folder).mkdir()
    for name in "ab":
        (tmp_path / f"labelTxt/{name}.txt").write_text("old")
    return Files(tmp_path)


def contents(files):
    return {path.name: path.read_text() for path in (files.root / "labelTxt").iterdir()}


def change(files, name, content, meanwhile):
    with files.transaction():
        for each, new in (("a", b"new"), (name, content)):
            files.read(f"labelTxt/{each}.txt")
            files.write(f"labelTxt/{each}.txt", new)
        meanwhile()


@pytest.mark.parametrize(("name", "content"), [("b", b"new"), ("b", None), ("c", b"new")])
def test_a_change_is_refused_whole_if_one_of_its_label_files_is_saved_meanwhile(files, name, content):
    with pytest.raises(WoodenCubeError, match=rf"{name}\.txt"):
        change(files, name, content, lambda: (files.root / f"labelTxt/{name}.txt").write_text("theirs"))
    assert contents(files) == {"a.txt": "old", "b.txt": "old", f"{name}.txt": "theirs"}


def test_reading_the_saved_file_again_does_not_hide_that_it_changed(files):
    def meanwhile():
        files.read("labelTxt/b.txt")
        (files.root / "labelTxt/b.txt").write_text("theirs")
        files.read("labelTxt/b.txt")
        files.write("labelTxt/b.txt", b"new")

    with pytest.raises(WoodenCubeError, match=r"b\.txt"):
        change(files, "c", b"new", meanwhile)
    assert contents(files)["b.txt"] == "theirs"


def test_a_label_file_that_the_change_does_not_write_may_be_saved_meanwhile(files):
    def meanwhile():
        files.read("labelTxt/b.txt")
        (files.root / "labelTxt/b.txt").write_text("theirs")

    change(files, "c", b"new", meanwhile)
    assert contents(files) == {"a.txt": "new", "b.txt": "theirs", "c.txt": "new"}


@pytest.mark.parametrize("name", ["b", "c"])
def test_a_label_file_that_is_saved_while_the_others_are_renamed_is_kept(files, name, monkeypatch):
    replace = os.replace

    def replace_and_save(source, target):
        replace(source, target)
        if str(target).endswith("a.txt"):
            (files.root / f"labelTxt/{name}.txt").write_text("theirs")

    monkeypatch.setattr(os, "replace", replace_and_save)
    change(files, name, b"new", lambda: None)
    assert contents(files) == {"a.txt": "new", "b.txt": "old", f"{name}.txt": "theirs"}
