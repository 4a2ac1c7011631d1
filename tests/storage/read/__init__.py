"""Tests of reads: the choice of an index, pipelines, prefix lookups and geo queries."""
