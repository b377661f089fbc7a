"""What a run tells of itself: the counts, the evidence and report.html."""
