"""The parts of compare.py: data, cases, measuring, targets and the report."""
