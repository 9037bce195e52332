"""The demo: a project on drawn parts, made as any other project is."""
