"""The pydantic models of the HTTP API's requests and answers. `storage` never imports them."""
