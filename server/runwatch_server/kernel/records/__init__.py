"""Operations as they are stored, with their leases and totals, and the queries for them."""
