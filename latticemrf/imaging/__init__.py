"""Jobs that take an image and give an image, with no model to build."""
