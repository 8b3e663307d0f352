"""Using a trained detector. Everything round the network is NumPy, for PyTorch and ONNX alike."""
