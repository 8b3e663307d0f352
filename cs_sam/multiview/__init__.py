"""Label once: with the poses of the camera, the parts of a scene are found in space and projected into every view."""
