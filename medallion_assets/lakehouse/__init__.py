"""A project's tables, their versions and their deliveries. Private.

It says where each table lies, and which rows of a version count. Whatever reads through `Inputs` sees exactly
the versions that it pinned, however the tables move on.

It may import `contracts` and `resources`.
"""
