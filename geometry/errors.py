"""The errors that commands show to people."""


class WoodenCubeError(Exception):
    """A fault in the input or the set-up. The message names the cause and the remedy."""


class ModelError(WoodenCubeError):
    """A network cannot be found, loaded or run, so no image can be done."""
