"""Reads the alerts' pages."""

from django.utils.html import strip_tags


def words(response):
    return " ".join(strip_tags(response.text).split())
