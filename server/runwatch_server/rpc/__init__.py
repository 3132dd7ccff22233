"""The API without its transport: authentication, dispatch, validation and the services."""
