"""Foveal against its peers. Run it with bench/run."""
