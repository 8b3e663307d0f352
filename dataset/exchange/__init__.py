"""Labels to and from other tools and other datasets."""
