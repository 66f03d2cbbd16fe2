"""Tables and queries in a database, read whole or by a cursor column.

Each read is one statement, which also brings the count and the sums that the database computes. With a
cursor, the live deliveries together hold each of the source's rows once. The password goes to the driver and
nowhere else.

It may import the rest of `sources`, and what that may import.
"""
