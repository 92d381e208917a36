"""Fundamental peers: an entity's mean, volatility and covariance, from its nearest in a period."""

from lookalike.peers.answers import PeerAnswer, at
from lookalike.peers.demo import synthetic_panel
from lookalike.peers.studies import check, study

__all__ = ["PeerAnswer", "at", "check", "study", "synthetic_panel"]
