"""Sizes at which cmcore refuses an input or takes another path.

Other modules read them as `limits.NAME` at each use, so a test can reach any path with little data.
"""

# Refused beyond these.
MAX_CELLS = 2**30  # of dense counts
MAX_SAMPLES = 2**28  # that keep_samples=True records
SWEEP_TABLE = 2**27  # thresholds times classes or groups, for a figure at each
MAX_DISTINCT_ROWS = 5_000_000  # of a file

# How much is worked on at once: enough to hide Python's share, and little enough for the cache.
ENTRIES_AT_ONCE = 2**17  # of a batch
SCORES_AT_ONCE = 2**15
THRESHOLDS_AT_ONCE = 2**14
BOX_PAIRS_AT_ONCE = 2**15
ROWS_AT_ONCE = 2**20  # of a file
TAGS_AT_ONCE = 2**23  # rows of a file times labels

# Beyond these, another method takes over.
ALWAYS_DENSE = 2**16  # cells that are kept densely, whatever `store=` says
STAGED_SAMPLES = 2**22  # that a sparse store collects before it sorts them in
LARGE_MATRIX = 2**20  # cells; a larger matrix is read in chunks
LARGE_FILE = 2**19  # bytes; the first rows of a larger file are checked before it is read
BOX_SWEEP_CELLS = 2**23  # thresholds times classes; beyond, thresholds are thinned
BOX_PAIRS_OF_AN_IMAGE = 2**10  # overlapping pairs that are kept for matching again,
BOX_PAIRS_OF_A_DETECTION = 64  # and so many more for each detection
THRESHOLDS_IN_A_HEADER = 2**22  # more are stored as an array
MANY_UNITS = 2**12  # cells or groups, from where one draw at a time is as fast as many at once
DENSE_MARGINS = 2**25  # entries of a table of each group's margins
PROGRESS_DELAY = 2.0  # seconds before a progress bar shows

# What the explorer's page holds.
PAGE_CELLS = 2_000_000
PAGE_GROUPS = 200
PAGE_ID_BYTES = 1_000_000
