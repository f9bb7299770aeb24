# The compaction kernels.
