"""The description of the JSON API, as OpenAPI and as a page."""
