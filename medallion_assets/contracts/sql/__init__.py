"""Users' SQL as text: parsing and checking it, and quoting names and values.

Whatever a user wrote stays text in the SQL that is made here. It imports nothing else of Assay.
"""
