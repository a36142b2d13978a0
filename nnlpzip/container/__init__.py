"""The .nlz container: records, tiles, the index and salvage. See docs/format.md."""
