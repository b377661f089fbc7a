"""Blocklists of URLs, domains and mail senders."""
