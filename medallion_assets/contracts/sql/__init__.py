"""Users' SQL as text: parsing and checking it, and quoting names and values. It knows no contract."""
