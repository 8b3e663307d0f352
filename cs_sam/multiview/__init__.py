"""Label once: with the poses of the camera, the cubes of a scene are found in space and projected into every view."""
