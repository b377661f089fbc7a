"""Builds, updates and checks blocklists of URLs, domains and mail senders.

`list_reader` turns list files into rules, with a parser for each syntax. `compiled` hashes the
rules, `blocklist` stores and checks them, and `update` stores their changes.
"""
