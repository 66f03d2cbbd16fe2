"""What all file formats share: finding the header, matching columns, typing values and checking totals.

A value is read exactly, or is NULL with a reason. Every record is either written or counted as skipped.

This code runs on Spark's executors. Outside `sources`, it may import only NumPy, Arrow and what
`worker_code` ships at run time. `xml_stream` is for the driver alone.
"""
