"""The layers and operations that the models are composed of."""
