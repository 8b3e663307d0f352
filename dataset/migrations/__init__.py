"""All that knows of earlier format versions.

``steps`` turn a file's data into the newest version's, on reading. ``edits`` turns what a person did in a version 1
dataset into edits, when its images are first changed. ``correction`` finishes a correction that version 1 left undone.
"""
