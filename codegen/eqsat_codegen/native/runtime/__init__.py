"""The native code that every program shares: the entry point, the driver, the thread pool and the allocator.

It is written in the subset of Python that `language` describes, and reads each program from tables.
"""
