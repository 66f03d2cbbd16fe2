"""The MCP server that explains decisions. No tool of it writes, signs or takes SQL.

It may import `comparison`, `explanation`, `standing`, the evidence store and `certification`.
"""
