"""This folder reads records of traffic, finds the address in each, and writes it again with more fields.

A record keeps its own text, and what is added goes at its end.
"""

from app.formats.traffic.kinds import Batch, Traffic
from app.formats.traffic.lines import Lines
from app.formats.traffic.recognition import Kind, head_of, recognise

__all__ = ["Batch", "Kind", "Lines", "Traffic", "head_of", "recognise"]
