"""A reader for each way of laying out a data set. Each returns a Listing."""
