"""Decoding the files that samples are stored in: arrays, images, video and audio."""
