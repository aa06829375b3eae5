"""Each module offers one runtime in all the settings that may be its best."""
