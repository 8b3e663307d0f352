"""The commands. They join the other packages and hold no logic of their own."""
