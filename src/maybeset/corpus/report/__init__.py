"""report.html: the samples that it shows, and the page."""
