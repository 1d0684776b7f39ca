"""A front that OpenAI's clients can use: each agent is a model."""

from .routes import router as router
