"""Import machinery, and small utilities that several packages share."""
