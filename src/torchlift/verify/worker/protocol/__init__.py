"""What the main process and a worker say to each other. Needs only the standard library of Python 3.7.

Records hold facts and no sentences: their text is the user's code, or a message of Python's or of torch's.
"""
