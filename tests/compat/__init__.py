"""What release 0.1.0 promised: its interfaces, the files that it stored, and its orders.

These tests change only to cover more of it, or for a break that CHANGELOG.md lists.
`record.py` made stored/ with that build, and `saved_states.py` adds each release's loader states.
"""
