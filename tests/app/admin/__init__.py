"""Tests of backup, restore, check and compact, and of opening every stored format."""
