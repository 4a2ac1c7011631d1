"""This folder is the HTTP front end. It translates requests into calls of `app.service`.

A request passes through `connection`, then `gateway`, then a handler in `routes/`. `application` is
the FastAPI application, which routes the requests that the connection does not route itself. This
folder may import `importing`, `exporting` and the layers below them, and never `mongo`.
"""
