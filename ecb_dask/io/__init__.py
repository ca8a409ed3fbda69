"""Readers, label tables and stores."""
