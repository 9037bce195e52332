"""Work that a worker does: its record, the queue, and the pages that watch it."""
