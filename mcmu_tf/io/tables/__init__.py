"""Tables as people save them: their formats, cells and column types."""
