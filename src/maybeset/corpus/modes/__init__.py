"""One module for each way to judge a document."""
