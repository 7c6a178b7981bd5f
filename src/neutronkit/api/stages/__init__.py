"""The stages of a build, which `api.build` chains."""
