"""Alerts to owners. Each is stored before it is sent, and is tried again until its route has taken it.

It may import `lakehouse`, `contracts`, `resources` and `certification`, and nothing else of `assurance`.
"""
