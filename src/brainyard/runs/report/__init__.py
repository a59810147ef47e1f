"""Runs as a page shows them, and report.html."""
