"""Texts and pictures as vectors, by a pretrained model of the library sentence-transformers."""
