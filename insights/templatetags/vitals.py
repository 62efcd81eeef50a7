"""Gives a database's Overview its small charts and its storage."""

from django import template

from insights.charts.vitals import vitals_of

register = template.Library()
register.simple_tag(vitals_of)
