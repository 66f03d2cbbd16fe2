"""Excel workbooks, read one sheet at a time and in bounded memory.

A cell gives the value that is stored, whatever format displays it. An error, or a formula with no stored
value, is never taken for a blank. The reader imports openpyxl, so it runs on the driver only, and the
adapter imports it only when there is a file to read.
"""
