"""Small datasets of rendered cubes, and the commands that train and detect."""

from click.testing import CliRunner

from woodencube.cli import detect, evaluate, train
from woodencube.dataset import Dataset, Label
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import write_atomic
from woodencube.dataset.images import write_image
from woodencube.detection.card import rescaled


def make_dataset(root, samples, scale=0.5):
    dataset = Dataset(root)
    for number, sample in enumerate(samples):
        write_image(dataset.images_dir / f"i{number}.png", rescaled(sample.image, scale))
        labels = [Label(label.quad * scale, "cube", label.difficulty) for label in sample.truth]
        write_atomic(dataset.label_path(f"i{number}"), dota.format_labels(labels))
    return dataset


def _command(module):
    def invoke(*arguments, fails=None):
        """The result, which must be a success, or a failure with this text."""
        result = CliRunner().invoke(module.main, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == bool(fails), result.output
        assert (fails or "") in result.stderr
        return result

    return invoke


cube_train, cube_detect, cube_eval = map(_command, (train, detect, evaluate))
