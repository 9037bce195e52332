"""How the photos were taken: shortcuts that have no place in the picture, and so no mask."""
