"""When each cost accrued, and the reports that add it up."""
