"""What studies take from a run: its terms, its metrics, its amount of work, its jobs, its margin over another."""
