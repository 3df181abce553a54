"""Everything that waits, stores or sends."""
