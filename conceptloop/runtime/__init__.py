"""A network and its pictures on a device: batches, precision and memory."""
