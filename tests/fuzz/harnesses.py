"""Every harness, by name."""

from . import permissions, resources, stored, streams

HARNESSES = streams.HARNESSES | resources.HARNESSES | permissions.HARNESSES | stored.HARNESSES
