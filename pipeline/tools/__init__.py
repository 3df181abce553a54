"""The checks that a router can call on a doubtful case."""
