"""The largest inputs accepted. Readers check these before they decode anything."""

MAX_PIXELS = 270_000_000
MAX_FACES = 20_000_000
MAX_UNPACKED_BYTES = 4 * 2**30
