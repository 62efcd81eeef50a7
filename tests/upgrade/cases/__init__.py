"""Each case is a generator. Up to its `yield` the release runs, and after it the present code.

It is given the installation and its own name. Holds apply to the database or the plan of that name.
"""
