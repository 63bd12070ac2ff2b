"""Which changed statements no test runs, from a run in which each of them leaves a mark."""
