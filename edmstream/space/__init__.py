"""The history of a stream, its delay embedding, and exact neighbour search in it."""
