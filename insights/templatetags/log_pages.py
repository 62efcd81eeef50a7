from django import template

from insights.logs.slow import slow_query

register = template.Library()
register.filter("slow_query", slow_query)
