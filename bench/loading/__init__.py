"""The parts of the load benchmark, which bench/load.py runs."""
