"""The Heroku add-on.

- It queues no messages for Heroku. A worker leases an add-on's row, compares the connection string with a
  digest of the last one sent, and sends what differs. Events only make it look sooner.
"""
