"""The folder that runs a model on a board. Three of these modules are copied into it."""
