"""Audits: a probability sample of the answers, and what its true labels prove about all of them."""
