"""The steps of the revision 0002, one module for each area of the schema."""
