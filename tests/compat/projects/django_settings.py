"""The settings under which the Django backend's tests run. Each of their folders is an app."""

from pathlib import Path

_FOLDERS = sorted(it.parent.name for it in Path("tests").glob("*/__init__.py"))
INSTALLED_APPS = [name for name in _FOLDERS if name not in ("atlas_search_", "gis_tests_")]
DATABASES = {"default": {"ENGINE": "django_mongodb_backend", "HOST": "127.0.0.1", "NAME": "django"}}
DEFAULT_AUTO_FIELD = "django_mongodb_backend.fields.ObjectIdAutoField"
SECRET_KEY = "test"
USE_TZ = False
