"""This folder describes the HTTP API: it builds the OpenAPI document and the page that shows it.

It reads the route table in `app.http.routing`, and must not import `app.http.routes`, which serves
what is built here. Otherwise it may import whatever `app.http` may.
"""
