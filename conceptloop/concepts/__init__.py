"""Finding the concepts that a model sees (ECLAD), and those that a person shapes."""
