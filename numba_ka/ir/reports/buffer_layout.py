"""The buffer in which a device's kernels leave their prints and errors.

It is an array of uint32 cells: a header, room for one error, and then the printed lines. A record is the tag
that its launch was given, an index into `Facts.reports`, and the site's 64-bit words. Since records are
tagged, any number of launches may share one buffer.
"""

from numba_ka.specialization import Parameter

# The two parameters that a reporting kernel gains. No argument has their path.
BUFFER = Parameter("data", "ptr", (-1,))
TAG = Parameter("value", "i32", (-1,))

# Places in the buffer. A line that starts within the capacity is written whole.
CAPACITY, USED, DROPPED, FAILED = range(4)
HEADER_CELLS = 4
LARGEST_RECORD = 4096
ERROR_START = HEADER_CELLS
LINES_START = ERROR_START + LARGEST_RECORD
