"""Stage III: the guardrail, the one loop, and a file for each router."""
