"""The Python that the C core calls, each part imported at its first use."""
