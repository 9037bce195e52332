"""Concepts that a person shows: by brushing a thing, outlining the subject, or bringing masks."""
