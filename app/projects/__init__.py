"""Projects: their images, their imported model, and the import that makes both."""
