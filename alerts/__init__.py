"""Alert rules, the limit of one page in 12 hours, and notification channels.

- Rules run on every dedicated database, and only on the sandboxes that are near their quota, whose server is
  down, or that have a condition under way.
- An alert is one row for the team and the operators until they treat it differently. Then it is split, and
  keeps one id.
"""
